// Package harness runs clusters of real raftmq processes on 127.0.0.1 for tests.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		c := harness.Start(t, harness.Options{Groups: 1})
//		c.CreateTopic("orders", 4)
//		leader := c.Leader(0)
//		leader.Kill()
//		c.Leader(0).Broker(0).Send("orders", 0, "tag", "body")
//		leader.Start()
//		c.RequireIdenticalReplicas()
//	}
//
// A method that returns no error fails the test instead, so call it on the
// test's own goroutine. A failed test prints the end of each node's log.
//
// E2E_BINARY names a binary to test in place of a fresh build. E2E_KEEP names a
// folder in which the nodes' logs and data are kept.
package harness

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It covers a stock client's slowest recovery, about
// 35 s, several times over, so that a busy machine fails no test.
const Patience = 2 * time.Minute

// slots bounds the tests that run a cluster at once. Most of them are idle at any
// moment, waiting out a client's timer.
var (
	slots       = make(chan struct{}, 3*runtime.NumCPU())
	slotHolders sync.Map
)

// takeSlot waits for a slot, unless the test holds one.
func takeSlot(t testing.TB) {
	if _, held := slotHolders.LoadOrStore(t, true); !held {
		slots <- struct{}{}
		t.Cleanup(func() { <-slots })
	}
}

// buildDir holds the binaries of this test run.
var buildDir string

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	// Parallel tests queue for a cluster instead of for a core. The command
	// line is parsed later, so it can still say otherwise.
	err := flag.Set("test.parallel", "256")
	if err == nil {
		buildDir, err = os.MkdirTemp("", "raftmq-e2e-")
	}
	if err == nil {
		err = startReaper(buildDir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	}
	m.Run()
}

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Binary returns the path of the raftmq binary, which is built once.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("E2E_BINARY"); path != "" {
		return path
	}
	return Build(t, "./cmd/raftmq")
}

// Build compiles a main package of the repository, once, and returns the binary.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	require.NoError(t, noteSources())
	return buildOnce(t, filepath.Base(pkg), func(binary string) [][]string {
		return [][]string{{"go", "build", "-C", Root(), "-buildvcs=false", "-o", binary, pkg}}
	})
}

var builds sync.Map // a binary's path to func() error

// buildOnce returns the path of a binary. The first call for its name runs the commands that make it.
func buildOnce(t testing.TB, name string, commands func(binary string) [][]string) string {
	t.Helper()
	require.NotEmpty(t, buildDir, "the package's TestMain must call harness.Main")
	binary := filepath.Join(buildDir, name)
	build, _ := builds.LoadOrStore(binary, sync.OnceValue(func() error {
		for _, words := range commands(binary) {
			if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", words, err, out)
			}
		}
		return nil
	}))
	require.NoError(t, build.(func() error)())
	return binary
}

// noteSources lists every source folder. The go command records the folders that
// a test lists, so it will not answer from its cache after a source has changed.
var noteSources = sync.OnceValue(func() error {
	return filepath.WalkDir(Root(), func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == "target" || d.Name() == "node_modules" || d.Name() == "data") {
			return filepath.SkipDir
		}
		return err
	})
})

// Eventually calls check until it returns nil, and fails the test with its last
// error once Patience is spent. check runs on the caller's goroutine.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Tail returns the last lines of text.
func Tail(text string, lines int) string {
	all := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
