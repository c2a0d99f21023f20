//go:build java

package java

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestClient4(t *testing.T) { testClient(t, "v4") }
func TestClient5(t *testing.T) { testClient(t, "v5") }

// testClient runs all scenarios of a client version in one JVM, once calmly and
// once with the first group's leader killed in the middle, never to return.
func testClient(t *testing.T, module string) {
	t.Parallel()
	classes, names := classPath(t, module), scenarios(t, "common", module+"/src")
	for _, mode := range []string{"calm", "failover"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Flags: harness.QuickTimers})
			middles := 0
			output := run(t, java(t, c, classes, append([]string{"e2e.Main"}, names...)...), func() string {
				if middles++; mode == "failover" {
					c.Leader(0).Kill()
					c.AwaitLeaders()
				}
				var live []string
				for _, n := range c.Live() {
					live = append(live, n.NameServerAddr())
				}
				return strings.Join(live, ";")
			})
			report(t, output, names)
			require.Equal(t, 1, middles)
			c.Start()
			c.RequireIdenticalReplicas()
		})
	}
}

// scenarios lists those in the source folders whose names match E2E_SCENARIOS, if that is set.
func scenarios(t *testing.T, folders ...string) (names []string) {
	wanted := regexp.MustCompile(os.Getenv("E2E_SCENARIOS"))
	for _, folder := range folders {
		files, err := filepath.Glob(folder + "/e2e/?*Scenario.java")
		require.NoError(t, err)
		for _, file := range files {
			if name := strings.TrimSuffix(filepath.Base(file), "Scenario.java"); wanted.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	require.NotEmpty(t, names, "no scenario matches E2E_SCENARIOS")
	return names
}
