package server_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/servertest"
)

func TestAReloadRefusesASizeLimitThatTheNextStartWould(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.SegmentBytes = 64 << 20
	require.NoError(t, servertest.Start(t, settings).Stop())

	settings.SegmentBytes = 0
	node, err := server.Start(t.Context(), settings, servertest.Logger(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, node.Stop()) }()
	settings.RetentionBytes = 64 << 20
	require.ErrorContains(t, node.Reload(settings), "use 128MiB or more")
	settings.RetentionBytes = 128 << 20
	require.NoError(t, node.Reload(settings))
}
