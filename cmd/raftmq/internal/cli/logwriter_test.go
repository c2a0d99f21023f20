package cli

import (
	"bufio"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStuckLogHoldsNobodyUpAndKeepsItsFirstLines(t *testing.T) {
	in, out := io.Pipe()
	defer in.Close()
	w := &logWriter{out: out}
	const lineBytes = 1 << 10
	for i := range 4 * logBacklogBytes / lineBytes {
		_, err := fmt.Fprintf(w, "%0*d\n", lineBytes-1, i)
		require.NoError(t, err)
	}
	w.mu.Lock()
	require.LessOrEqual(t, w.backlog.Len(), logBacklogBytes)
	w.mu.Unlock()
	lines := bufio.NewScanner(in)
	for i := range logBacklogBytes / lineBytes {
		require.True(t, lines.Scan())
		require.Equal(t, fmt.Sprintf("%0*d", lineBytes-1, i), lines.Text())
	}
}
