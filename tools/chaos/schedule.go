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

// step is one fault of a schedule. A seed fixes the faults, their lengths and their random choices, though not
// which node leads at the time.
type step struct {
	fault
	delay, duration time.Duration
	random          *rand.Rand
	// second, if any, comes in the middle of duration, which waits for it.
	second *step

	// Set by chooseTargets.
	group     string
	leader    *node
	followers []*node // shuffled
	// victim is the leader two times in three, and else a follower.
	victim *node
	others []*node
	// successor is another holder of the group, if there is one.
	successor *node
}

// schedule shuffles the faults anew for each round, so that each comes once before any comes again. Every third
// step or so gets a second fault on top, of another kind.
func schedule(seed uint64, names []string) iter.Seq[step] {
	return func(yield func(step) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		kinds := chosen(names)
		between := func(least, most time.Duration) time.Duration {
			return least + time.Duration(random.Int64N(int64(most-least)+1))
		}
		draw := func(f fault) step {
			return step{fault: f, delay: between(100*time.Millisecond, time.Second), duration: between(0, f.longest), random: rand.New(rand.NewPCG(random.Uint64(), 0))}
		}
		for len(kinds) > 0 {
			for _, i := range random.Perm(len(kinds)) {
				s := draw(kinds[i])
				fitting := slices.DeleteFunc(slices.Clone(kinds), func(f fault) bool { return f.name == s.name || f.needsHealth })
				if len(fitting) > 0 && !s.alone && random.IntN(3) == 0 {
					s.second = new(draw(fitting[random.IntN(len(fitting))]))
				}
				if !yield(s) {
					return
				}
			}
		}
	}
}

// chooseTargets picks a group, and waits until it has a leader.
func (c *testbed) chooseTargets(ctx context.Context, s *step) error {
	index := s.random.IntN(groups)
	return c.await(ctx, func(status cluster.Status) error {
		g := status.Groups[index]
		at := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == g.Leader })
		if at < 0 {
			return fmt.Errorf("%s has no leader", g.Name)
		}
		s.group = g.Name
		s.assignRoles(c.nodes[at], c.nodes)
		if at = slices.IndexFunc(s.followers, func(n *node) bool { return holds(status, n, g.Name) }); at >= 0 {
			s.successor = s.followers[at]
		}
		return nil
	})
}

// chooseSecondTargets goes by who led before the first fault, since there may be no leader now. It spares the nodes that are down.
func (c *testbed) chooseSecondTargets(first step) step {
	s := *first.second
	running := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.alive() })
	if slices.Contains(running, first.leader) {
		s.assignRoles(first.leader, running)
	} else {
		s.assignRoles(running[s.random.IntN(len(running))], running)
	}
	return s
}

func (s *step) assignRoles(leader *node, nodes []*node) {
	without := func(odd *node) []*node {
		rest := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n == odd })
		s.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		return rest
	}
	s.leader, s.followers, s.victim = leader, without(leader), leader
	if s.random.IntN(3) == 0 {
		s.victim = s.followers[0]
	}
	s.others, s.successor = without(s.victim), leader
}

// who names a node in a fault's description.
func (s step) who(n *node) string {
	if n == s.leader && s.group != "" {
		return fmt.Sprintf("%s (leads %s)", n.name, s.group)
	}
	return n.name
}
