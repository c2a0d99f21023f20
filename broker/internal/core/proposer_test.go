package core_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
)

func TestInsistEndsAsSoonAsTheNodeStops(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		refusal, outcome := core.Unavailable.Errorf("no leader"), make(chan error, 1)
		go func() { outcome <- c.Core.Insist(t.Context(), func() error { return refusal }) }()
		synctest.Wait()
		require.Empty(t, outcome)
		c.Core.Close()
		synctest.Wait()
		require.Len(t, outcome, 1)
		require.ErrorIs(t, <-outcome, refusal)
	})
}
