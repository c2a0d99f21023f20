package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/tools/client"
)

func TestMessageGetSaysStatesAndThatMoreMatch(t *testing.T) {
	t.Parallel()
	raftmq := against(t, twoGroups(t))
	raftmq(exitOK, append([]string{"send", "orders", "--key", "k"}, strings.Fields(strings.Repeat("x ", 70))...)...)
	require.Contains(t, raftmq(exitOK, "message", "get", "orders", "--key", "k"), "More messages match; these are the newest 64.")
	for count, want := range map[int]int{3: 3, 69: 69, 70: 70, 200: 70} {
		found, ids := decoded[[]api.Message](t, raftmq(exitOK, "message", "get", "orders", "--key", "k", "--count", fmt.Sprint(count), "--json")), map[string]bool{}
		for i, m := range found {
			ids[m.ID] = true
			require.Equal(t, want < 70 && i == want-1, m.More)
		}
		require.Len(t, ids, want)
	}
	newest := decoded[[]api.Message](t, raftmq(exitOK, "message", "get", "orders", "--key", "k", "--json"))[0]
	require.NotContains(t, raftmq(exitOK, "message", "get", "orders", "--queue", fmt.Sprint(newest.Broker, "/", newest.Queue), "--offset", "0"), "More")

	sent := decoded[client.Receipt](t, raftmq(exitOK, "send", "orders", "later", "--key", "waits", "--property", "TIMER_DELAY_SEC=3600", "--json"))
	for _, by := range [][]string{{"--id", sent.ID}, {"--id", sent.OffsetID}, {"--key", "waits"}} {
		require.Regexp(t, `(?s)in no queue\n.*state +delayed\ndue +20.*later\n$`, raftmq(exitOK, append([]string{"message", "get", "orders"}, by...)...))
	}
}
