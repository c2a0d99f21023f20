package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAReloadKeepsTheOrderOfPrecedenceAndSortsTheChanges(t *testing.T) {
	file := filepath.Join(t.TempDir(), "raftmq.yaml")
	var given Settings
	flags := given.Flags()
	require.NoError(t, flags.Parse([]string{"--config", file, "--delay-levels", "1s", "--delay-levels", "2s"}))
	read := func(text string) Settings {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		s, _, err := given.Loaded(flags, []string{"RAFTMQ_TRANSACTION_MAX_CHECKS=3"})
		require.NoError(t, err)
		return s
	}
	running := read("max-message-size: 1MiB\njoin: [a]")

	r, err := running.Reload(read("retention: 72h\ndelay-levels: 9s\ntransaction-max-checks: 9\njoin: [b]\ntls-cert: c\ntls-key: k"))
	require.NoError(t, err)
	require.Equal(t, []string{"max-message-size", "retention"}, r.Applied)
	require.Equal(t, []string{"join", "tls-cert", "tls-key"}, r.NeedRestart)
	require.Equal(t, []any{[]time.Duration{time.Second, 2 * time.Second}, 3, 4 << 20, true, []string{"a"}},
		[]any{r.DelayLevels, r.Transactions.MaxChecks, r.MaxMessageBytes, r.Shared().RetentionSet, r.Join})

	_, err = running.Reload(read("acl: true\nsecret: a secret that takes a restart"))
	require.ErrorContains(t, err, "needs the cluster secret")
}
