package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/server/servertest"
)

func TestAGroupIsCreatedAndPositionedBeforeItsFirstStart(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups = 2
	raftmq := against(t, servertest.Start(t, settings))
	raftmq(exitOK, "topic", "create", "t")
	raftmq(exitOK, "send", "t", "before")

	raftmq(exitNotFound, "group", "update", "g", "--from", "end")
	raftmq(exitOK, "group", "create", "g", "--topic", "t", "--from", "1h", "--max-retries", "3", "--retry-backoff", "1s,10m,2")
	require.Contains(t, raftmq(exitFailed, "group", "create", "g"), "exists already")
	require.Regexp(t, `true +true +false +true +3 +1 +from 1s to 10m, times 2\n`, raftmq(exitOK, "group", "update", "g", "--notify=false", "--fifo", "--from", "end"))
	raftmq(exitOK, "send", "t", "after")
	require.Equal(t, "after\n", raftmq(exitOK, "consume", "t", "--group", "g", "--raw"))
	require.Contains(t, raftmq(exitFailed, "group", "update", "g", "--from", "start", "--max-retries", "9"), "reset")

	raftmq(exitOK, "group", "update", "g", "--retry-delays", "1s,1d", "--topic", "later", "--from", "start")
	require.Regexp(t, `(?s)false +true +3 +1 +1s,24h\n.*later +start\n`, raftmq(exitOK, "group", "describe", "g"))
	require.Empty(t, *decoded[api.ConsumerGroup](t, raftmq(exitOK, "group", "update", "g", "--retry-delays", "levels", "--json")).Settings.RetryDelays)
	for _, bad := range [][]string{
		{"--topic", "t"}, {"--from", "soon"}, {"--max-retries", "-1"}, {"--retry-delays", ""}, {"--retry-delays", "1s,x"},
		{"--retry-backoff", "1s,2"}, {"--retry-backoff", "1s,2s,0"}, {"--retry-backoff", "1s,2s,2", "--retry-delays", "1s"},
	} {
		raftmq(exitUsage, append([]string{"group", "create", "bad"}, bad...)...)
	}
	raftmq(exitNotFound, "group", "describe", "bad")
}
