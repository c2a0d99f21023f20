package cli

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/server/servertest"
)

// TestMain keeps the user's own settings away from the commands under test.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "RAFTMQ_") || name == "NAMESRV_ADDR" {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// output can be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(o.String(), text) }, servertest.Patience, 5*time.Millisecond, "%q in\n%s", text, o)
}

// invocation is a command that runs in the background.
type invocation struct {
	stdout, stderr output
	interrupt      context.CancelFunc
	wait           func() (exitCode int)
}

func begin(t *testing.T, stdin string, args ...string) *invocation {
	ctx, cancel := context.WithCancel(t.Context())
	code := make(chan int, 1)
	i := &invocation{interrupt: cancel, wait: sync.OnceValue(func() int { return <-code })}
	go func() { code <- Run(ctx, args, strings.NewReader(stdin), &i.stdout, &i.stderr) }()
	t.Cleanup(func() { i.wait() })
	return i
}

// expect waits for the exit code, and returns standard output if that is 0 and standard error if not.
func (i *invocation) expect(t *testing.T, code int) string {
	t.Helper()
	got := i.wait()
	require.Equal(t, code, got, "%s%s", &i.stdout, &i.stderr)
	if code == exitOK {
		return i.stdout.String()
	}
	return i.stderr.String()
}

func run(t *testing.T, code int, args ...string) string {
	t.Helper()
	return begin(t, "", args...).expect(t, code)
}

// against returns run for commands that use a node as their name server.
func against(t *testing.T, node *servertest.Node) func(code int, args ...string) string {
	return func(code int, args ...string) string {
		t.Helper()
		return run(t, code, append(args, "-n", node.NameServer, "--timeout", servertest.Patience.String())...)
	}
}
