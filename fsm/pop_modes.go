package fsm

import (
	"cmp"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineMetadataCommand[SetPopMode](123, level1) }

// maxPopModes bounds the topics that a consumer group is set to pop.
const maxPopModes = 100_000

// errTooManyPopModes refuses a SetPopMode beyond maxPopModes.
var errTooManyPopModes = refusal(123, "100,000 subscriptions are set to pop already; set unused ones to pull")

type consumerGroupTopic struct{ consumerGroup, topic string }

func (k *consumerGroupTopic) Fields(c *codec.Coder) {
	codec.String(c, &k.consumerGroup)
	codec.String(c, &k.topic)
}

func (k consumerGroupTopic) compare(other consumerGroupTopic) int {
	return cmp.Or(cmp.Compare(k.consumerGroup, other.consumerGroup), cmp.Compare(k.topic, other.topic))
}

// popModeTable holds SetPopMode.Share for those that pop. It is cluster-wide.
type popModeTable struct {
	shares map[consumerGroupTopic]int32
	held   tally
}

func (t *popModeTable) Fields(c *codec.Coder) {
	codec.MapFunc(c, &t.shares, consumerGroupTopic.compare, codec.Struct, codec.Int)
	if c.Decoding() {
		t.held = tally{}
		for k := range t.shares {
			t.held.add(k.consumerGroup, 1)
		}
	}
}

func (t *popModeTable) remove(k consumerGroupTopic) {
	if _, ok := t.shares[k]; ok {
		delete(t.shares, k)
		t.held.add(k.consumerGroup, -1)
	}
}

func (t *popModeTable) dropTopic(topic string) {
	for consumerGroup := range t.held.byTenant {
		t.remove(consumerGroupTopic{consumerGroup, topic})
	}
}

func (t *popModeTable) dropConsumerGroup(consumerGroup string) {
	for k := range t.shares {
		if k.consumerGroup == consumerGroup {
			t.remove(k)
		}
	}
}

// SetPopMode says whether the members of a consumer group that ask for their queues pop a topic or pull it.
type SetPopMode struct {
	Topic, ConsumerGroup string
	Pop                  bool
	// Share, if positive, is how many other members' queues each member pops besides its own.
	Share int32
}

// Fields implements codec.Value.
func (m *SetPopMode) Fields(c *codec.Coder) {
	codec.String(c, &m.Topic)
	codec.String(c, &m.ConsumerGroup)
	codec.Bool(c, &m.Pop)
	codec.Int(c, &m.Share)
}

func (m *SetPopMode) apply(s *state) (codec.Value, error) {
	key := consumerGroupTopic{m.ConsumerGroup, m.Topic}
	switch _, exists := s.popModes.shares[key]; {
	case !m.Pop:
		s.popModes.remove(key)
	case !exists:
		if excess := s.excess(popModes, m.ConsumerGroup, 1); excess != nil {
			return nil, excess
		}
		s.popModes.held.add(m.ConsumerGroup, 1)
		fallthrough
	default:
		put(&s.popModes.shares, key, m.Share)
	}
	s.emit(ConsumersChanged{m.ConsumerGroup})
	return nil, nil
}

// PopMode returns whether a consumer group is set to pop a topic, and with what share.
func (v MetadataView) PopMode(topic, consumerGroup string) (share int32, pops bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	share, pops = v.state.popModes.shares[consumerGroupTopic{consumerGroup, topic}]
	return share, pops
}
