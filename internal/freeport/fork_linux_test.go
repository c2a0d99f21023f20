package freeport

import (
	"context"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPortsAreFreeAtOnceWhileOthersStartProcesses(t *testing.T) {
	require.NoError(t, exec.Command("true").Run()) // at its first use, package os clones a probe without ForkLock
	var starters sync.WaitGroup
	defer starters.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.CommandContext(ctx, "true").Run() // stop may kill it
			}
		})
	}
	for range 100 {
		first := Block(t, slotPorts)
		release, ok := listen(first, slotPorts)
		release()
		require.True(t, ok)
	}
}
