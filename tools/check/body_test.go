package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/tools/check/history"
)

func TestAnyChangeToABodyIsNoticed(t *testing.T) {
	sent := history.Message{Producer: 12, Number: 345}
	body := bodyOf(sent)
	got, intact := recognize(body)
	require.True(t, intact && got == sent)
	for i := range body {
		_, cut := recognize(body[:i])
		body[i] ^= 1
		_, flipped := recognize(body)
		body[i] ^= 1
		require.False(t, cut || flipped, "byte %d", i)
	}
}
