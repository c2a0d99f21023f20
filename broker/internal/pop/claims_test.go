package pop_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/pop"
)

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("%04d", i))
	}
	return bodies
}

func TestConcurrentPopsTakeDifferentMessagesWithOneCommandEach(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		bodies := numbered(101)
		c.Fill("T", bodies...)
		got := p.pop(most(1)).bodies()
		before, resume := c.Tables().Revision(), c.Logs[0].Stall()
		var answers []<-chan popped
		for range 50 {
			answers = append(answers, p.begin(most(2)))
		}
		late := p.begin()
		resume()
		for _, answer := range answers {
			got = append(got, (<-answer).bodies()...)
		}
		require.Equal(t, bodies, got)
		require.Empty(t, (<-late).records)
		require.Equal(t, before+50, c.Tables().Revision())
	})
}

func TestAPopThatFailsLeavesWhatItClaimedToThoseBehindIt(t *testing.T) {
	for _, started := range []int{0, 1} {
		run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
			bodies := numbered(10)
			c.Fill("T", bodies...)
			_, err := c.Core.ConsumerGroup(t.Context(), "g")
			require.NoError(t, err)
			_, err = c.FirstPop(t.Context(), request().ConsumerGroupQueue, false) // so that the pops' commands are the next
			require.NoError(t, err)
			for range started {
				p.pop(most(1))
			}
			resume := c.Logs[0].Stall()
			c.Logs[0].LoseNext()
			first, second := p.begin(most(3)), p.begin()
			resume()
			require.Error(t, (<-first).err)
			require.Equal(t, bodies[started:], (<-second).bodies())
		})
	}
}

func TestPopsOnSeveralNodesAmidRedeliveriesAndFailuresLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(10) {
		run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster, p popper) {
			bodies := numbered(300)
			c.Fill("T", bodies...)
			poppers := []popper{p, p.on(c.Nodes[1])}
			var mu sync.Mutex
			var done []string
			var consumers sync.WaitGroup
			for i := range uint64(12) {
				consumers.Go(func() {
					random, on := rand.New(rand.NewPCG(seed, i)), poppers[i%2]
					for {
						got := on.try(request(most(1+random.IntN(5)), hidden(time.Second), held))
						if got.err == nil && len(got.records) == 0 {
							return
						}
						for n, receipt := range got.receipts {
							if random.IntN(10) > 0 && pop.AcknowledgeAll(on.Group, receipt) == nil {
								mu.Lock()
								done = append(done, got.bodies()[n])
								mu.Unlock()
							}
						}
						if random.IntN(20) == 0 {
							c.Logs[0].LoseNext()
						}
					}
				})
			}
			consumers.Wait()
			synctest.Wait()
			slices.Sort(done)
			require.Equal(t, bodies, done, "seed %d", seed)
		})
	}
}

func TestConcurrentPopsThatMayNotWaitAllGetWhatIsDueAgain(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", numbered(32)...)
		p.pop(hidden(time.Second))
		time.Sleep(2 * time.Second)
		resume, answers := c.Logs[0].Stall(), make(chan popped)
		for range 10 {
			go func() { answers <- p.try(request(most(1))) }()
		}
		synctest.Wait()
		resume()
		for range 10 {
			require.Len(t, (<-answers).records, 1)
		}
	})
}

func TestAClaimEndsWhereAPopHasAllTheBytesThatItMayTake(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", slices.Repeat([]string{strings.Repeat("x", 300<<10)}, 15)...)
		require.Len(t, p.pop().records, 3)
		before, resume := c.Tables().Revision(), c.Logs[0].Stall()
		answers := []<-chan popped{p.begin(), p.begin(), p.begin(), p.begin()}
		resume()
		for _, answer := range answers {
			require.Len(t, (<-answer).records, 3)
		}
		require.Equal(t, before+4, c.Tables().Revision())
	})
}
