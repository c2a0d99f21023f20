package harness

import (
	"fmt"
	"os"
	"strings"

	"github.com/stretchr/testify/require"
)

// AnonymousBytes returns the node's resident memory, mapped files aside.
func (n *Node) AnonymousBytes() (size int64) {
	n.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	require.NoError(n.t, err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(rest, &size)
	require.NoError(n.t, err)
	return size << 10
}
