package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// The last release, and the feature level that it supports.
const (
	releaseCommit = "aa9b6e2"
	ReleaseLevel  = 1
)

// Release builds the last release, once, unless $E2E_RELEASE names a build of it. That needs a clone with its history.
func Release(t testing.TB) string {
	t.Helper()
	if built := os.Getenv("E2E_RELEASE"); built != "" {
		return built
	}
	return buildOnce(t, "release", func(binary string) [][]string {
		return [][]string{
			{"git", "-C", Root(), "archive", "--prefix", "source/", "-o", binary + ".tar", releaseCommit},
			{"tar", "-C", buildDir, "-xf", binary + ".tar"},
			{"go", "build", "-C", filepath.Join(buildDir, "source"), "-buildvcs=false", "-o", binary, "./cmd/raftmq"},
		}
	})
}
