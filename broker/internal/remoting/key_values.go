package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/transport"
)

const maxKeyBytes = 255

func (c *call) keyPart(field string) string {
	text := c.text(field)
	if text == "" || len(text) > maxKeyBytes {
		c.reject("field %q has %d bytes; give 1 to %d", field, len(text), maxKeyBytes)
	}
	c.subject = append(c.subject, text)
	return text
}

func putKeyValue(c *call, a *admin.Admin) (*transport.Command, error) {
	namespace, key, value := c.keyPart("namespace"), c.keyPart("key"), c.text("value")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.PutKeyValue(namespace, key, value)
}

func deleteKeyValue(c *call, a *admin.Admin) (*transport.Command, error) {
	namespace, key := c.keyPart("namespace"), c.keyPart("key")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.DeleteKeyValue(namespace, key)
}

func keyValue(c *call, a *admin.Admin) (*transport.Command, error) {
	namespace, key := c.keyPart("namespace"), c.keyPart("key")
	metadata, err := a.Metadata()
	value, exists := metadata.KeyValue(namespace, key)
	if err == nil && !exists {
		err = core.NotFound.Errorf("namespace %q has no key %q", namespace, key)
	}
	return &transport.Command{Fields: transport.Fields{{Key: "value", Value: value}}}, err
}

func keyValues(c *call, a *admin.Admin) (*transport.Command, error) {
	namespace := c.keyPart("namespace")
	metadata, err := a.Metadata()
	table := metadata.KeyValues(namespace)
	if err == nil && len(table) == 0 {
		err = core.NotFound.Errorf("namespace %q has no key", namespace)
	}
	return withJSON(map[string]any{"table": table}, err)
}
