package retention

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
)

const (
	warningPeriod = time.Minute
	// maxWarnings bounds the lines of one period. Those who lost most come first; the others wait.
	maxWarnings = 20
)

type reader struct{ topic, group string }

// unreadWarner logs the consumer groups that lose messages to retention.
type unreadWarner struct {
	group  *core.Group
	lost   map[reader]int64 // not yet logged
	warned time.Time
}

// find counts what a plan would take from each consumer group. Call it before the plan is applied.
func (w *unreadWarner) find(plan store.Plan) map[reader]int64 {
	f, lost := w.group.FSM(), map[reader]int64{}
	for _, move := range plan.Trim.Queues {
		topic := plan.Topics[move.Topic]
		first := f.Store().Bounds(topic, move.Queue).Min
		for group, offset := range f.Readers(topic, move.Queue) {
			if count := move.Min - max(offset, first); count > 0 {
				lost[reader{topic, group}] += int64(count)
			}
		}
	}
	return lost
}

func (w *unreadWarner) add(lost map[reader]int64) {
	if w.lost == nil {
		w.lost = map[reader]int64{}
	}
	for r, count := range lost {
		w.lost[r] += count
	}
}

// warn logs what was lost, unless it has done so lately.
func (w *unreadWarner) warn() {
	if len(w.lost) == 0 || time.Since(w.warned) < warningPeriod {
		return
	}
	w.warned = time.Now()
	readers := slices.SortedFunc(maps.Keys(w.lost), func(a, b reader) int { return cmp.Compare(w.lost[b], w.lost[a]) })
	for _, r := range readers[:min(len(readers), maxWarnings)] {
		w.group.Core.Logger.Warn("retention removed unread messages; speed the consumers up, or keep messages longer",
			"group", w.group.Name(), "topic", r.topic, "consumer_group", r.group, "messages", w.lost[r])
		delete(w.lost, r)
	}
}
