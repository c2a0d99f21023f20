package fsm

import (
	"hash/crc32"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// maxVerdicts is how many of its latest transactions a group remembers the end of.
const maxVerdicts = 10_000

type verdict struct {
	half store.LogOffset
	// producer is a checksum of the producer group's name.
	producer  uint32
	committed bool
}

func (v *verdict) Fields(c *codec.Coder) {
	codec.Int(c, &v.half)
	codec.Int(c, &v.producer)
	codec.Bool(c, &v.committed)
}

// verdictTable tells a repeated verdict from a contrary one.
type verdictTable struct{ latest []verdict } // oldest first

func (t *verdictTable) Fields(c *codec.Coder) { codec.Slice(c, &t.latest, codec.Struct) }

func (t *verdictTable) add(h *Half, committed bool) {
	t.latest = append(t.latest[max(len(t.latest)+1-maxVerdicts, 0):], verdict{h.ID, crc32.ChecksumIEEE([]byte(h.Producer)), committed})
}

// Verdict returns how a producer group's transaction ended, if that is still known.
func (v GroupView) Verdict(producer string, half store.LogOffset) (committed, known bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, ended := range slices.Backward(v.state.verdicts.latest) {
		if ended.half == half && ended.producer == crc32.ChecksumIEEE([]byte(producer)) {
			return ended.committed, true
		}
	}
	return false, false
}
