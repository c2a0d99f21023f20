package stats

import (
	"maps"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/api"
)

// sampler feeds the groups' meters. It reads the positions on only those topics that have changed.
type sampler struct {
	core *core.Core
	// mu guards groups and their meters. It is not held while positions are read, which may wait for memory or the disk.
	mu     sync.Mutex
	groups []*tracker
	// These are of the last sample.
	members map[string]members
	starts  uint64
	lags    map[string]int64 // by topic, unless 0
}

func newSampler(c *core.Core) *sampler { return &sampler{core: c, lags: map[string]int64{}} }

// sample takes the replicas as they are, and the rows that the nodes have counted since the last one.
func (s *sampler) sample(now time.Time, scan *Scan, rows []row) api.Sample {
	changed := map[string]bool{}
	sample := s.measure(now, scan, rows, changed)
	sample.Lag = s.lag(scan, changed)
	return sample
}

// measure feeds the meters, and adds the topics whose positions may have changed.
func (s *sampler) measure(now time.Time, scan *Scan, rows []row, changed map[string]bool) api.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.core.Groups()[len(s.groups):] {
		s.groups = append(s.groups, newTracker(g))
	}
	starts := s.core.Metadata.Tables().StartsRevision()
	otherReaders := starts != s.starts || !maps.EqualFunc(scan.groups, s.members, members.equal)
	s.members, s.starts = scan.groups, starts
	for _, f := range s.groups {
		if f.update(changed); otherReaders {
			f.meter.forget(func(key Key) bool { return key.ConsumerGroup != "" && !scan.Covers(key.ConsumerGroup) })
			for name := range f.topics {
				changed[name] = true
			}
		}
	}
	for _, r := range rows {
		s.count(r, scan)
	}
	sample := api.Sample{Time: now}
	for _, f := range s.groups {
		stored, delivered := f.meter.end(now)
		sample.StoredPerSecond += stored
		sample.ConsumedPerSecond += delivered
	}
	return sample
}

func (s *sampler) with(g *core.Group, use func(*meter)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.Index() < len(s.groups) {
		use(s.groups[g.Index()].meter)
	}
}

// count adds a row to its meter. Of a topic or consumer group that has gone, only the sums tell.
func (s *sampler) count(r row, scan *Scan) {
	of := r.Subject
	if of.Index < 0 || of.Index >= len(s.groups) || r.Counts == nil {
		return
	}
	f := s.groups[of.Index]
	if _, exists := f.topics[of.Topic]; !exists || of.ConsumerGroup != "" && !scan.Covers(of.ConsumerGroup) {
		of = subject{}
	}
	for figure, rise := range r.Counts {
		f.meter.add(Key{Figure(figure), of.Topic, of.ConsumerGroup}, rise)
	}
}

func (s *sampler) lag(scan *Scan, changed map[string]bool) (sum int64) {
	for name := range changed {
		delete(s.lags, name)
		for _, positions := range scan.Topic(name, s.core.Groups()...) {
			if lag := scan.Lag(positions); lag > 0 {
				s.lags[name] += lag
			}
		}
	}
	for _, lag := range s.lags {
		sum += lag
	}
	return sum
}
