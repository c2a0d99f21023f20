//go:build java

package java

import (
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestAdminAPI(t *testing.T) {
	t.Parallel()
	classes := classPath(t, "v5")
	c := harness.Start(t, harness.Options{Groups: 2, Flags: []string{
		"--delay-levels", "1h", "--transaction-timeout", "1s", "--transaction-check-interval", "2s", "--transaction-max-checks", "1",
	}})
	report(t, run(t, java(t, c, classes, "e2e.AdminApi"), nil), []string{"Settings", "Group", "Resume"})
}
