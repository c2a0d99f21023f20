package stats

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
)

const (
	// maxPageRows bounds the subjects that a node counts apart between two samples. Further ones count only in the sums.
	maxPageRows = 20_000
	// pageLife lets a node that misses two samples of a peer make them up.
	pageLife = 3*interval + interval/2
)

// subject is a topic in a Raft group, or a consumer group on one.
type subject struct {
	Index                int
	Topic, ConsumerGroup string
}

type counts [figures]int64

type row struct {
	Subject subject
	Counts  *counts
}

// page holds what was counted between two readings of a Traffic.
type page struct {
	number int64
	closed time.Time
	rows   []row
}

// reading is what a node has counted after some page, up to the page Last.
type reading struct {
	Last int64
	Rows []row
	// Groups has the latest sample of each group that the node serves, by its index.
	Groups map[int]api.Sample `json:",omitempty"`
}

// Slowest are the longest times that this node has taken over a send, and over a pull or pop that it did not hold.
type Slowest struct{ Send, Delivery time.Duration }

// Traffic counts what this node does for its clients, which leaves no trace in the log. Every node reads it.
type Traffic struct {
	mu      sync.Mutex
	open    map[subject]*counts
	pages   []page // oldest first
	last    int64
	slowest map[int]Slowest
}

// newTraffic numbers pages from the clock, so that a reader's place means nothing after a restart.
func newTraffic() *Traffic {
	return &Traffic{open: map[subject]*counts{}, last: time.Now().UnixNano(), slowest: map[int]Slowest{}}
}

// Sent counts an acknowledged send.
func (t *Traffic) Sent(g *core.Broker, topic string, messages, bytes int, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.countsOf(subject{g.Index(), topic, ""})
	c[Sent] += int64(messages)
	c[SentBytes] += int64(bytes)
	c[sendTime(took)]++
	if slowest := t.slowest[g.Index()]; took > slowest.Send {
		t.slowest[g.Index()] = Slowest{took, slowest.Delivery}
	}
}

// Delivered counts the answer to a pull or pop, unless a tool was only looking.
func (t *Traffic) Delivered(group int, to fsm.ConsumerGroupQueue, messages, bytes int, took time.Duration) {
	if to.ConsumerGroup == core.ToolsGroup {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if messages == 0 {
		t.countsOf(subject{Index: group})[Misses]++
		return
	}
	c := t.countsOf(subject{group, to.Topic, to.ConsumerGroup})
	c[Hits]++
	c[Delivered] += int64(messages)
	c[DeliveredBytes] += int64(bytes)
	if slowest := t.slowest[group]; took > slowest.Delivery {
		t.slowest[group] = Slowest{slowest.Send, took}
	}
}

// SentBack counts a message that a consumer failed on. The topic is whatever the client called it.
func (t *Traffic) SentBack(g *core.Group, topic, consumerGroup string) {
	if core.CheckTopicName(topic) != nil {
		topic = ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.countsOf(subject{g.Index(), topic, consumerGroup})[SentBack]++
}

// Slowest covers the time since this node started.
func (t *Traffic) Slowest(g *core.Group) Slowest {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slowest[g.Index()]
}

// countsOf needs mu.
func (t *Traffic) countsOf(s subject) *counts {
	c := t.open[s]
	if c == nil && len(t.open) >= maxPageRows {
		s = subject{Index: s.Index}
		c = t.open[s]
	}
	if c == nil {
		c = new(counts)
		t.open[subject{s.Index, strings.Clone(s.Topic), strings.Clone(s.ConsumerGroup)}] = c // or they would pin the request
	}
	return c
}

// read returns the pages after one, or all that are kept if this Traffic never had it.
func (t *Traffic) read(after int64, now time.Time) reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	if after > t.last {
		after = 0
	}
	t.pages = slices.DeleteFunc(t.pages, func(p page) bool { return now.Sub(p.closed) > pageLife })
	if len(t.open) > 0 {
		t.last++
		closing := page{t.last, now, make([]row, 0, len(t.open))}
		for s, c := range t.open {
			closing.rows = append(closing.rows, row{s, c})
		}
		t.pages, t.open = append(t.pages, closing), map[subject]*counts{}
	}
	read := reading{Last: t.last}
	for _, p := range t.pages {
		if p.number > after {
			read.Rows = append(read.Rows, p.rows...)
		}
	}
	return read
}
