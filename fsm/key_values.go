package fsm

import (
	"maps"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineMetadataCommand[PutKeyValue](250, level2) }

// MaxKeyValueBytes bounds the namespaces, keys and values of the name server's settings together.
const MaxKeyValueBytes = 2 << 20

// ErrKeyValuesFull refuses a setting beyond MaxKeyValueBytes.
var ErrKeyValuesFull = refusal(250, "the name server's key-value settings would pass their limit of 2 MiB; delete unused ones")

// keyValueTable holds what tools store at the name server, by namespace and key. It is cluster-wide.
type keyValueTable struct {
	rows  map[string]map[string]string
	bytes int
}

func (t *keyValueTable) Fields(c *codec.Coder) {
	codeNested(c, &t.rows, codec.String)
	codec.Int(c, &t.bytes)
}

// PutKeyValue sets a key in a namespace, or with Delete removes it.
type PutKeyValue struct {
	Namespace, Key, Value string
	Delete                bool
}

// Fields implements codec.Value.
func (p *PutKeyValue) Fields(c *codec.Coder) {
	codec.String(c, &p.Namespace)
	codec.String(c, &p.Key)
	codec.String(c, &p.Value)
	codec.Bool(c, &p.Delete)
}

func (p *PutKeyValue) apply(s *state) (codec.Value, error) {
	t := &s.keyValues
	names, others := len(p.Namespace)+len(p.Key), t.bytes
	if former, exists := t.rows[p.Namespace][p.Key]; exists {
		others -= names + len(former)
	}
	switch total := others + names + len(p.Value); {
	case p.Delete:
		t.bytes = others
		removeInner(t.rows, p.Namespace, p.Key)
	case total > MaxKeyValueBytes:
		return nil, ErrKeyValuesFull
	default:
		t.bytes = total
		inner(&t.rows, p.Namespace)[p.Key] = p.Value
	}
	return nil, nil
}

// KeyValue returns one of the name server's settings.
func (v MetadataView) KeyValue(namespace, key string) (string, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	value, ok := v.state.keyValues.rows[namespace][key]
	return value, ok
}

// KeyValues returns those of a namespace.
func (v MetadataView) KeyValues(namespace string) map[string]string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return maps.Clone(v.state.keyValues.rows[namespace])
}
