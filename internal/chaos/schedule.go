package chaos

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster"
)

// step is one fault of a schedule. A seed fixes the faults, their lengths and their dice, though not
// which node leads at the time.
type step struct {
	fault
	calm, hold time.Duration
	dice       *rand.Rand

	// Set by aim.
	group     string
	leader    *node
	followers []*node // shuffled
}

// schedule deals the faults as from a deck, so that each comes once before any comes again.
func schedule(seed uint64, names []string) iter.Seq[step] {
	return func(yield func(step) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		deck := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !slices.Contains(names, f.name) })
		between := func(least, most time.Duration) time.Duration {
			return least + time.Duration(random.Int64N(int64(most-least)+1))
		}
		for len(deck) > 0 {
			for _, i := range random.Perm(len(deck)) {
				s := step{fault: deck[i], calm: between(100*time.Millisecond, time.Second), hold: between(0, deck[i].longest)}
				if s.dice = rand.New(rand.NewPCG(random.Uint64(), 0)); !yield(s) {
					return
				}
			}
		}
	}
}

// aim picks a group, and waits until it has a leader.
func (c *testbed) aim(ctx context.Context, s *step) error {
	index := s.dice.IntN(groups)
	err := c.await(ctx, func(status cluster.Status) error {
		g := status.Groups[index]
		at := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == g.Leader })
		if at < 0 {
			return fmt.Errorf("%s has no leader", g.Name)
		}
		s.group, s.leader, s.followers = g.Name, c.nodes[at], slices.Delete(slices.Clone(c.nodes), at, at+1)
		return nil
	})
	s.dice.Shuffle(len(s.followers), func(i, j int) { s.followers[i], s.followers[j] = s.followers[j], s.followers[i] })
	return err
}

// victim returns the leader two times in three and else a follower, with its description and the other nodes.
func (s step) victim() (victim *node, who string, others []*node) {
	if s.dice.IntN(3) > 0 {
		return s.leader, s.theLeader(), s.followers
	}
	return s.followers[0], s.followers[0].name, append(slices.Clone(s.followers[1:]), s.leader)
}

func (s step) theLeader() string { return fmt.Sprintf("%s (leads %s)", s.leader.name, s.group) }
