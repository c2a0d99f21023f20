// Package stats works out lag and rates. Lag and the messages stored follow from the replicas. What
// was sent and delivered is counted where it happens, and the nodes read each other's counts. So
// every node reports the whole cluster's traffic, for as long as it has been running.
package stats

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	interval       = 5 * time.Second
	historySamples = int(15 * time.Minute / interval)

	trafficService = "traffic/1"
	// trafficTimeout bounds the wait for a peer's counts. Those that come too late are in the next sample.
	trafficTimeout = time.Second
)

// Service samples a node's replicas, and every node's Traffic.
type Service struct {
	*Traffic
	core    *core.Core
	sampler *sampler

	sampling iosync.Mutex
	read     map[string]int64 // the last page of each node's Traffic that is in a sample

	mu      sync.Mutex
	history []api.Sample
}

// New returns a Service that reports nothing until Start.
func New(c *core.Core) *Service {
	s := &Service{Traffic: newTraffic(), core: c, read: map[string]int64{}, sampler: newSampler(c)}
	c.Network.Handle(trafficService, func(_ context.Context, _ string, request []byte) ([]byte, error) {
		var after int64
		if err := json.Unmarshal(request, &after); err != nil {
			return nil, err
		}
		read := s.Traffic.read(after, time.Now())
		if !Stale(c) && !c.Disk.Hangs() { // or they would replace another holder's true ones
			read.Groups = s.sampler.latestSamples()
		}
		return json.Marshal(read)
	})
	return s
}

// Start begins to sample. The replicas should have caught up, or their replay counts as traffic.
func (s *Service) Start(ctx context.Context) {
	s.Sample(ctx)
	s.core.Every(interval, s.Sample)
}

// Sample brings the figures up to date. The first only finds where they start from.
func (s *Service) Sample(ctx context.Context) {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	now := time.Now()
	rows, groups := s.readTraffic(ctx)
	if len(s.history) == 0 { // only Sample writes it
		rows = nil
	}
	ctx, cancel := context.WithTimeout(ctx, ScanTimeout)
	defer cancel()
	if len(s.history) > 0 {
		s.core.RefreshReaders(ctx) // without it, a consumer group that never subscribes may lack some of its lag
	}
	maps.Copy(groups, s.sampler.sample(now, ScanAll(ctx, s.core), rows))
	sample := api.Sample{Time: now}
	for _, index := range slices.Sorted(maps.Keys(groups)) {
		sample.StoredPerSecond += groups[index].StoredPerSecond
		sample.ConsumedPerSecond += groups[index].ConsumedPerSecond
		sample.Lag += groups[index].Lag
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history[max(0, len(s.history)+1-historySamples):], sample)
}

// readTraffic returns what the nodes have counted since the last call, and the others' latest samples by group.
func (s *Service) readTraffic(ctx context.Context) ([]row, map[int]api.Sample) {
	ctx, cancel := context.WithTimeout(ctx, trafficTimeout)
	defer cancel()
	peers, self := s.core.Members.Peers(), s.core.NodeName
	readings := make([]reading, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		if peer.Alive && peer.Name != self {
			asking.Go(func() { readings[i] = s.readPeer(ctx, peer.Name) })
		}
	}
	own := s.Traffic.read(s.read[self], time.Now())
	asking.Wait()
	s.read[self] = own.Last
	groups := map[int]api.Sample{}
	for i, r := range readings {
		if r.Last != 0 {
			s.read[peers[i].Name], own.Rows = r.Last, append(own.Rows, r.Rows...)
			maps.Copy(groups, r.Groups)
		}
	}
	return own.Rows, groups
}

// readPeer returns the zero reading if the node does not answer.
func (s *Service) readPeer(ctx context.Context, node string) (r reading) {
	request, _ := json.Marshal(s.read[node]) // a number always can be
	if answer, err := s.core.Network.Call(ctx, node, trafficService, request); err != nil || json.Unmarshal(answer, &r) != nil {
		return reading{}
	}
	return r
}

// Rise returns how far a figure of a group rose in a window.
func (s *Service) Rise(g *core.Group, key Key, w Window) (rise Rise) {
	s.sampler.with(g, func(m *meter) { rise = m.rise(key, w) })
	return rise
}

// Total returns how far a sum of a group has risen.
func (s *Service) Total(g *core.Group, figure Figure) (total Total) {
	s.sampler.with(g, func(m *meter) { total = m.totals[figure] })
	return total
}

// SendTimes returns how long a group's sends took in the last minute.
func (s *Service) SendTimes(g *core.Group) (d Distribution) {
	s.sampler.with(g, func(m *meter) {
		for span := range d {
			d[span] = m.rise(Key{Figure: firstSendTime + Figure(span)}, Minute).Sum
		}
	})
	return d
}

// History returns the last quarter of an hour, oldest first.
func (s *Service) History() []api.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history)
}

// Stale reports whether this node's replicas may stand still while the cluster goes on.
func Stale(c *core.Core) bool {
	_, behind := c.Disk.Behind()
	return behind != nil || c.Members.CutOff()
}
