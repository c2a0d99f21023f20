//go:build clients && linux

package grpc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/grpc/wire"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// language is a stock client.
type language struct {
	name    string
	command func(t *testing.T, home string) *exec.Cmd
	// oneAddress says that its access point cannot be a list.
	oneAddress bool
	noRecall   bool
}

var languages = []language{
	{name: "Java", command: java("client", "e2e.ClientDriver")},
	{name: "Spring", command: java("spring", "e2e.SpringDriver"), noRecall: true},
	{name: "Go", command: func(t *testing.T, _ string) *exec.Cmd { return harness.Command(t, harness.Build(t, "./e2e/grpc/go")) }},
	{name: "Python", command: func(t *testing.T, _ string) *exec.Cmd { return harness.Command(t, python, "python/driver.py") }},
	{name: "Node", command: func(t *testing.T, _ string) *exec.Cmd { return harness.Command(t, "node", "node/driver.js") }, oneAddress: true},
}

const python = "python/target/bin/python"

func java(module, class string) func(*testing.T, string) *exec.Cmd {
	return func(t *testing.T, home string) *exec.Cmd {
		target := filepath.Join("java", module, "target")
		libraries, err := os.ReadFile(filepath.Join(target, "classpath"))
		require.NoError(t, err)
		return harness.Command(t, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m", "-Xss512k",
			"-Duser.home="+home, "-Dfile.encoding=UTF-8", "-cp", filepath.Join(target, "classes")+":"+string(libraries), class)
	}
}

// drivers bounds those that work at once. Starved of CPU, a client misses its own deadlines.
var drivers = make(chan struct{}, runtime.NumCPU())

func takeTurn(t *testing.T) {
	drivers <- struct{}{}
	t.Cleanup(func() { <-drivers })
}

// driver is a running one. Its methods may be called from several goroutines.
type driver struct {
	mu      sync.Mutex
	input   *json.Encoder
	last    int
	waiting map[int]chan wire.Answer
	pushed  map[string][]wire.Message // by client
	ended   chan struct{}
}

// startDriver starts one whose clients use an access point. Further variables say how they sign in.
func startDriver(t *testing.T, l language, endpoint string, variables ...string) *driver {
	home := t.TempDir()
	process := l.command(t, home)
	process.Env = append(append(process.Env, "HOME="+home, "ENDPOINT="+endpoint), variables...)
	var printed strings.Builder
	process.Stderr = &printed
	input, err := process.StdinPipe()
	require.NoError(t, err)
	output, err := process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	d := &driver{input: json.NewEncoder(input), waiting: map[int]chan wire.Answer{}, pushed: map[string][]wire.Message{}, ended: make(chan struct{})}
	go d.read(output)
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended
		if _ = process.Wait(); t.Failed() {
			t.Logf("%s's driver printed:\n%s", l.name, harness.Tail(printed.String(), 40))
		}
	})
	return d
}

func (d *driver) read(output io.Reader) {
	defer close(d.ended)
	for answers := json.NewDecoder(output); ; {
		var answer wire.Answer
		if answers.Decode(&answer) != nil {
			return
		}
		for i := range answer.Messages {
			answer.Messages[i].Seen = time.Now()
		}
		d.mu.Lock()
		if answer.Number == 0 {
			d.pushed[answer.Client] = append(d.pushed[answer.Client], answer.Messages...)
		} else {
			d.waiting[answer.Number] <- answer
			delete(d.waiting, answer.Number)
		}
		d.mu.Unlock()
	}
}

func (d *driver) try(request wire.Request) (answer wire.Answer, err error) {
	answered := make(chan wire.Answer, 1)
	d.mu.Lock()
	d.last++
	request.Number, d.waiting[d.last] = d.last, answered
	d.mu.Unlock()
	writing.Lock()
	err = d.input.Encode(request)
	writing.Unlock()
	if err != nil {
		return answer, err
	}
	select {
	case answer = <-answered:
		if answer.Error != "" {
			err = errors.New(answer.Error)
		}
	case <-d.ended:
		err = errors.New("the driver has ended")
	case <-time.After(harness.Patience):
		err = errors.New("the driver did not answer")
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w", request.Op, cmp.Or(request.Body, request.Client), err)
	}
	return answer, err
}

// writing is apart from a driver's own lock, which its reader needs while a write waits for room.
var writing sync.Mutex

// delivered returns what a push consumer's listener has been given so far.
func (d *driver) delivered(client string) []wire.Message {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pushed[client][:len(d.pushed[client]):len(d.pushed[client])]
}
