package remoting

import (
	"cmp"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	// orderNamespace has a key for each topic that a tool marked as ordered, with its queues. RocketMQ can
	// put that in routes so that they outlive a broker. Ours do anyway.
	orderNamespace = "ORDER_TOPIC_CONFIG"
	maxKeyBytes    = 255
)

// The name server's key-value settings are the same on every node.
func serveKeyValues(b *Server) {
	b.nameServerRequests.add(protocol.PutKVConfig, adminChange, b.putKeyValue)
	b.nameServerRequests.add(protocol.GetKVConfig, adminRead, b.keyValue)
	b.nameServerRequests.add(protocol.DeleteKVConfig, adminChange, b.deleteKeyValue)
	b.nameServerRequests.report(protocol.ListKVConfig, adminRead, b.keyValues)
}

func (c *call) keyPart(field string) string {
	text := c.text(field)
	if text == "" || len(text) > maxKeyBytes {
		c.reject("field %q has %d bytes; give 1 to %d", field, len(text), maxKeyBytes)
	}
	c.subject = append(c.subject, text)
	return text
}

func (b *Server) putKeyValue(c *call) (*transport.Command, error) {
	put := &fsm.PutKeyValue{Namespace: c.keyPart("namespace"), Key: c.keyPart("key"), Value: c.text("value")}
	if c.invalid != nil {
		return nil, c.invalid
	}
	if err := b.Core.Metadata.Do(put, nil); err != nil || put.Namespace != orderNamespace {
		return nil, err
	}
	return nil, b.Core.EachGroup(func(g *core.Group) error { return markOrdered(c, g, put.Key) })
}

func markOrdered(c *call, g *core.Group, name string) error {
	if err := g.Refresh(c.ctx); err != nil {
		return err
	}
	if topic, exists := g.Tables().Topic(name); !exists || topic.Ordered {
		return nil
	}
	return g.PutTopic(c.ctx, name, func(topic *fsm.Topic) error {
		topic.Ordered = true
		return nil
	})
}

func (b *Server) keyValue(c *call) (*transport.Command, error) {
	namespace, key := c.keyPart("namespace"), c.keyPart("key")
	if err := cmp.Or(c.invalid, b.Core.Metadata.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	value, exists := b.Core.Metadata.Tables().KeyValue(namespace, key)
	if !exists {
		return nil, core.NotFound.Errorf("namespace %q has no key %q", namespace, key)
	}
	return &transport.Command{Fields: transport.Fields{{Key: "value", Value: value}}}, nil
}

// deleteKeyValue proposes nothing for a key that is not there. Tools delete one with each topic, at any feature level.
func (b *Server) deleteKeyValue(c *call) (*transport.Command, error) {
	if _, err := b.keyValue(c); core.KindOf(err) == core.NotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return nil, b.Core.Metadata.Do(&fsm.PutKeyValue{Namespace: c.text("namespace"), Key: c.text("key"), Delete: true}, nil)
}

func (b *Server) keyValues(c *call) (*transport.Command, error) {
	namespace := c.keyPart("namespace")
	if err := cmp.Or(c.invalid, b.Core.Metadata.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	table := b.Core.Metadata.Tables().KeyValues(namespace)
	if len(table) == 0 {
		return nil, core.NotFound.Errorf("namespace %q has no key", namespace)
	}
	return withJSON(map[string]any{"table": table})
}
