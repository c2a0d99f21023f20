// Package stats derives rates and lag from queue and consumer offsets. Those are replicated, so
// every node reports the whole cluster's traffic, for as long as it has been running.
package stats

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/api"
)

const (
	interval       = 5 * time.Second
	historySamples = int(15 * time.Minute / interval)
)

// Service samples a node's replicas.
type Service struct {
	core *core.Core

	mu      sync.Mutex
	meters  map[*core.Group]*meter
	history []api.Sample
}

// New returns a Service that reports nothing until Start.
func New(c *core.Core) *Service { return &Service{core: c, meters: map[*core.Group]*meter{}} }

// Start begins to sample. The replicas should have caught up, or their replay counts as traffic.
func (s *Service) Start() {
	s.sample(time.Now())
	s.core.Every(interval, func(context.Context) { s.sample(time.Now()) })
}

func (s *Service) sample(now time.Time) {
	sample := api.Sample{Time: now}
	for _, g := range s.core.Groups() {
		counts := map[Key]int64{}
		for _, topic := range g.FSM().Topics() {
			if stored, _ := Extent(g, topic); stored > 0 {
				counts[Key{Topic: topic.Name}] = stored
			}
		}
		for _, p := range Positions(g) {
			if sample.Lag += p.Lag(); p.Committed {
				counts[Key{p.Topic, p.Group}] += int64(p.Offset)
			}
		}
		s.with(g, func(m *meter) {
			seconds := max(now.Sub(m.sampled), time.Second).Seconds()
			stored, consumed := m.add(now, counts)
			sample.StoredPerSecond += float64(stored) / seconds
			sample.ConsumedPerSecond += float64(consumed) / seconds
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history[max(0, len(s.history)+1-historySamples):], sample)
}

func (s *Service) with(g *core.Group, use func(*meter)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters[g] == nil {
		s.meters[g] = new(meter)
	}
	use(s.meters[g])
}

// Rise returns how far a count of a group rose in a window.
func (s *Service) Rise(g *core.Group, key Key, w Window) (rise Rise) {
	s.with(g, func(m *meter) { rise = m.rise(key, w) })
	return rise
}

// Totals returns AllStored or AllConsumed now, at the start of today, and at the start of yesterday.
func (s *Service) Totals(g *core.Group, key Key) (now, today, yesterday int64) {
	s.with(g, func(m *meter) {
		if total := m.series[key]; total != nil {
			now, today, yesterday = total.risen, m.midnights[key][0], m.midnights[key][1]
		}
	})
	return now, today, yesterday
}

// History returns the last quarter of an hour, oldest first.
func (s *Service) History() []api.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history)
}
