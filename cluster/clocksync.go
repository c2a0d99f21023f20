package cluster

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
)

const (
	clockService      = "cluster/clock"
	clockServiceLevel = 2 // of the first binary that offers it

	compareClocksEvery = time.Second
	saveClockEvery     = clock.LongStop / 10
)

// clockSyncer keeps the node's clock in step with those of the metadata's voters.
type clockSyncer struct {
	*base
	groups *Directory
}

// start takes up from the node's last run. If none is stored, the logs' clocks say when that was.
func (s clockSyncer) start() {
	memory, err := s.dir.Clock()
	if err != nil {
		s.log.Warn("cannot read when this node last ran; going by its logs", "error", err)
	}
	if memory.Seen.IsZero() {
		for _, g := range s.groups.replicas() {
			if stamp := g.FSM().Now(); stamp > max(memory.Seen.UnixMilli(), 0) {
				memory.Seen = time.UnixMilli(stamp)
			}
		}
	}
	s.clock.Resume(memory)
	s.mesh.Handle(clockService, peer.Getter(s.clock.Read)) // only now, or a clock that is behind the last run would pass for sound
	s.loops.Go(s.keepComparing)
	s.loops.Go(s.keepSaving) // apart from the comparing, since a disk may hang
}

func (s clockSyncer) keepComparing(ctx context.Context) {
	var wrong loop.Notice
	for pause := 5 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, loop.Tick) {
		before, changed := s.clock.Status(), s.loops.Changed()
		s.compare(ctx)
		after := s.clock.Status()
		if after.Settled != before.Settled || after.Outvoted != before.Outvoted {
			s.loops.AnnounceChange()
		}
		wrong.Report(s.log, slog.LevelError, "this node does not go by its own clock", clock.SkewError(after.Skew))
		if after.Settled {
			pause, changed = metronome.Until(compareClocksEvery), nil
		}
		select {
		case <-time.After(pause):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (s clockSyncer) compare(ctx context.Context) {
	voters := s.groups.metadata.group().votingNodes()
	answers := loop.Parallel(voters, func(_ int, name string) bool {
		instances, _ := s.mesh.Find(name)
		return name == s.mesh.Self() ||
			slices.ContainsFunc(instances, func(m gossip.Member) bool { return m.Level < clockServiceLevel }) ||
			s.clock.Ask(name, func() (clock.Reading, error) { return peer.Probe[clock.Reading](ctx, s.mesh.To(name), clockService) })
	})
	s.clock.Compare(len(voters), len(slices.DeleteFunc(answers, func(present bool) bool { return !present })))
}

func (s clockSyncer) keepSaving(ctx context.Context) {
	for running := s.clock.Await(ctx) == nil; running; running = loop.Sleep(ctx, saveClockEvery) == nil {
		if err := s.dir.SaveClock(s.clock.Memory()); err != nil {
			s.log.Warn("cannot store the time; a restart may take this run for a long stop", "error", err)
		}
	}
}
