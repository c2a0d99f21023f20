package simulation

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/tools/check"
)

// dice draws a run's choices.
type dice struct{ *rand.Rand }

// fork returns dice for another goroutine.
func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// span draws a time in which each order of magnitude is as likely as another.
func (d dice) span(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64())).Round(time.Microsecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// shape is what a seed fixes for its whole run. Files are small, so that a minute holds many segments,
// checkpoints and catch-ups. Every time-out is the production one.
type shape struct {
	Nodes, Groups, Zones int
	// Replicas is the setting, until a fault changes it. A short HealAfter makes most faults set off moves.
	Replicas  int
	HealAfter time.Duration
	// Balanced sends some of the clients' connections to a node other than the one that they ask for.
	Balanced                      bool
	SegmentBytes, CheckpointBytes int64
	RetentionBytes                int64
	KeyIndex                      bool
	NetLatency, DiskLatency       time.Duration
	// Drift is how far each healthy clock may be from the true time.
	Drift time.Duration
	// Extra names the parts of the workload beyond sends, pulls, offsets, timers, transactions and locks.
	Extra []string
	// Faults are those that the run may deal. Leaving some out lets the rest meet each other more often.
	Faults []string
}

func drawShape(d dice) shape {
	s := shape{
		Nodes: pick(d, 3, 3, 3, 4, 5, 6), Groups: pick(d, 1, 1, 2), Zones: pick(d, 0, 0, 3),
		Replicas: pick(d, 3, 3, 3, 5), HealAfter: pick(d, time.Second, 5*time.Second, settings.Defaults().HealAfter),
		SegmentBytes: pick[int64](d, 64<<10, 128<<10), CheckpointBytes: pick[int64](d, 32<<10, 128<<10, 1<<20), KeyIndex: d.oneIn(2),
		NetLatency: d.span(50*time.Microsecond, 5*time.Millisecond), DiskLatency: d.span(100*time.Microsecond, 10*time.Millisecond),
	}
	s.Balanced = s.Nodes > s.Replicas && d.oneIn(2)
	s.Drift = pick(d, 0, 20*time.Millisecond, 400*time.Millisecond)
	for _, part := range []string{check.Pipelines, check.Pops, check.Retries} {
		if d.oneIn(2) {
			s.Extra = append(s.Extra, part)
		}
	}
	if d.oneIn(4) {
		s.RetentionBytes = 3 * s.SegmentBytes
	}
	for _, i := range d.Perm(len(faults))[:1+d.IntN(pick(d, 4, len(faults)))] {
		s.Faults = append(s.Faults, faults[i].name)
	}
	return s
}

func (s shape) settings() settings.Values {
	v := settings.Defaults()
	v.MaxMessageBytes, v.RetentionBytes = 16<<10, s.RetentionBytes
	v.Replicas, v.HealAfter = s.Replicas, s.HealAfter
	return v
}
