package retention

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/store"
)

const (
	warningPeriod = time.Minute
	// maxWarnings bounds the lines of one period. Those who lost most come first; the others wait.
	maxWarnings = 20
)

// reader is a consumer group on a topic, or with no group a topic that has none.
type reader struct {
	topic, consumerGroup string
	forDisk              bool // it lost messages for lack of space, and not to a limit that someone set
}

// loss is what one plan takes unread.
type loss struct {
	byReader       map[reader]int64
	limit, forDisk int64 // each message counts once
}

// losses tells of the unread messages that retention removes.
type losses struct {
	group          *core.Group
	limit, forDisk prometheus.Counter
	dropped        atomic.Pointer[nodeinfo.Dropped]
	unlogged       map[reader]int64
	logged         time.Time
}

func newLosses(g *core.Group, lost *prometheus.CounterVec) *losses {
	return &losses{
		group: g, unlogged: map[reader]int64{}, limit: lost.WithLabelValues(g.Name(), "limit"), forDisk: lost.WithLabelValues(g.Name(), "disk"),
	}
}

// find counts what a plan would take from each consumer group. Call it before the plan is applied.
func (l *losses) find(plan scan, release store.LogOffset) loss {
	f, lost, waiting := l.group.Tables(), loss{byReader: map[reader]int64{}}, readers{group: l.group}
	for _, move := range plan.Trim.Queues {
		topic := plan.Topics[move.Topic]
		first := f.Messages().Bounds(topic, move.Queue).Min
		from := func(offset store.QueueOffset) int64 { return int64(max(move.Min-max(offset, first), 0)) }
		kept := plan.rules.keepsUnread && plan.rules.ages.byTopic[topic] == 0
		slowest, unread := waiting.slowest(topic, move.Queue)
		if from(unread) == 0 || slowest == "" && !kept {
			continue
		}
		forDisk := kept && release > 0
		if forDisk {
			lost.forDisk += from(unread)
		} else {
			lost.limit += from(unread)
		}
		if slowest == "" {
			lost.byReader[reader{topic, "", forDisk}] += from(unread)
		}
		offsets := f.Readers(topic, move.Queue)
		for _, name := range waiting.names {
			if count := from(offsets[name]); count > 0 {
				lost.byReader[reader{topic, name, forDisk}] += count
			}
		}
	}
	return lost
}

func (l *losses) add(lost loss) {
	for r, count := range lost.byReader {
		l.unlogged[r] += count
	}
	l.limit.Add(float64(lost.limit))
	l.forDisk.Add(float64(lost.forDisk))
	if lost.forDisk == 0 {
		return
	}
	before := cmp.Or(l.dropped.Load(), &nodeinfo.Dropped{})
	now := l.group.Core.Clock.Now()
	if now.Sub(before.Last) >= warningPeriod {
		l.logged = time.Time{} // a loss like this does not wait its turn
	}
	l.dropped.Store(&nodeinfo.Dropped{Messages: before.Messages + lost.forDisk, Last: now})
}

// Dropped implements nodeinfo.Retention.
func (l *losses) Dropped() *nodeinfo.Dropped { return l.dropped.Load() }

// warn logs what was lost, unless it has done so lately.
func (l *losses) warn() {
	if len(l.unlogged) == 0 || time.Since(l.logged) < warningPeriod {
		return
	}
	l.logged = time.Now()
	losers := slices.SortedFunc(maps.Keys(l.unlogged), func(a, b reader) int { return cmp.Compare(l.unlogged[b], l.unlogged[a]) })
	for _, r := range losers[:min(len(losers), maxWarnings)] {
		log := l.group.Core.Logger.With("group", l.group.Name(), "topic", r.topic, "consumer_group", r.consumerGroup, "messages", l.unlogged[r])
		if r.forDisk {
			log.Error("the disks are nearly full, so overdue unread messages were removed; add space, or start the consumers")
		} else {
			log.Warn("retention removed unread messages; speed the consumers up, or keep messages longer")
		}
		delete(l.unlogged, r)
	}
}
