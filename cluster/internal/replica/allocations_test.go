//go:build !race

package replica

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// No other test may run beside it.
func TestWhatThreeReplicasAllocateForAMessage(t *testing.T) {
	const rounds, inFlight = 20, 512
	leader, _ := newGroup(t, 3, 0).roles()
	command := message(0, 0, 1024)
	var pending sync.WaitGroup
	done := func(_ []byte, err error) {
		assert.NoError(t, err)
		pending.Done()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		pending.Add(inFlight)
		for range inFlight {
			leader.Propose(command, done)
		}
		pending.Wait()
	}
	runtime.ReadMemStats(&after)
	allocations := float64(after.Mallocs-before.Mallocs) / (rounds * inFlight)
	t.Logf("%.1f allocations", allocations)
	assert.Less(t, allocations, 6.0)
}
