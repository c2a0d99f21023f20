package clock

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/loop"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/internal/metronome"
)

const (
	// Service is where a node offers Clock.Read.
	Service      = "cluster/clock"
	serviceLevel = 2 // of the first binary that offers it

	compareEvery = time.Second
	saveEvery    = LongStop / 10
)

// Store keeps a Memory from one run of a node to the next.
type Store interface {
	Clock() (Memory, error)
	SaveClock(Memory) error
}

// Syncer keeps a Clock in step with those of the other nodes.
type Syncer struct {
	Clock *Clock
	Store Store
	Mesh  *mesh.Mesh
	Loops *loop.Runner
	Log   *slog.Logger
	// Voters returns the nodes whose clocks count, this one included. It must not wait for the disk.
	Voters func() []string
}

// Start takes up from the node's last run. If none is stored, lastStamp says when that was, or is zero.
func (s *Syncer) Start(lastStamp time.Time) {
	memory, err := s.Store.Clock()
	if err != nil {
		s.Log.Warn("cannot read when this node last ran; going by its logs", "error", err)
	}
	if memory.Seen.IsZero() {
		memory.Seen = lastStamp
	}
	s.Clock.Resume(memory)
	s.Loops.Go(s.keepComparing)
	s.Loops.Go(s.keepSaving) // apart from the comparing, since a disk may hang
}

func (s *Syncer) keepComparing(ctx context.Context) {
	var wrong loop.Notice
	for pause := 5 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, loop.Tick) {
		before, changed := s.Clock.Status(), s.Loops.Changed()
		s.compare(ctx)
		after := s.Clock.Status()
		if after.Settled != before.Settled || after.Outvoted != before.Outvoted {
			s.Loops.AnnounceChange()
		}
		wrong.Report(s.Log, slog.LevelError, "this node does not go by its own clock", SkewError(after.Skew))
		if after.Settled {
			pause, changed = metronome.Until(compareEvery), nil
		}
		select {
		case <-time.After(pause):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (s *Syncer) compare(ctx context.Context) {
	voters := s.Voters()
	answers := loop.Parallel(voters, func(_ int, name string) bool {
		instances, _ := s.Mesh.Find(name)
		return name == s.Mesh.Self() ||
			slices.ContainsFunc(instances, func(m gossip.Member) bool { return m.Level < serviceLevel }) ||
			s.Clock.Ask(name, func() (Reading, error) { return peer.Probe[Reading](ctx, s.Mesh.To(name), Service) })
	})
	s.Clock.Compare(len(voters), len(slices.DeleteFunc(answers, func(present bool) bool { return !present })))
}

func (s *Syncer) keepSaving(ctx context.Context) {
	for running := s.Clock.Await(ctx) == nil; running; running = loop.Sleep(ctx, saveEvery) {
		if err := s.Store.SaveClock(s.Clock.Memory()); err != nil {
			s.Log.Warn("cannot store the time; a restart may take this run for a long stop", "error", err)
		}
	}
}
