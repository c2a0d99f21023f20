package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

const (
	topic    = "orders"
	deadline = time.Minute
)

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		iosync.Simulate()
	} else {
		_ = flag.Set("test.run", "^$") // the tests would hang on the real locks that a benchmark needs
	}
	goleak.VerifyTestMain(m)
}

// simulate runs a test in simulated time, so that the production timeouts cost nothing and no stall of
// the machine decides anything.
func simulate(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// group is real replicas with real files, on a network. In a benchmark the syncs and connections are real too.
type group struct {
	t               testing.TB
	net             *network
	checkpointBytes int64
	simulated       bool
	nodes           []*node
}

type node struct {
	*Replica // nil while stopped
	id       ID
	dir      string
	log      logBuffer
	disk     slowDisk
	impaired atomic.Bool // it may not lead, and its clock is a year ahead
	pace     func(context.Context, int)
	watchdog *Watchdog   // another group's on the same node, from its next start
	full     bool        // its disk is, from its next start
	short    atomic.Bool // its disk is, at once
}

type shortDisk struct {
	unlimitedDisk
	short *atomic.Bool
}

func (d shortDisk) Short() bool { return d.short.Load() }

type fullDisk struct{ unlimitedDisk }

func (fullDisk) Short() bool  { return true }
func (fullDisk) Closed() bool { return true }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) has(text string) bool { return strings.Contains(b.String(), text) }

// newGroup starts size founders, and creates the topic. checkpointBytes may be 0.
func newGroup(t testing.TB, size int, checkpointBytes int64) *group {
	_, simulated := t.(*testing.T)
	g := &group{t: t, net: newNetwork(t, simulated), checkpointBytes: checkpointBytes, simulated: simulated}
	var voters []ID
	for i := range size {
		voters = append(voters, NewID(fmt.Sprintf("n%d", i+1)))
	}
	for _, id := range voters {
		g.create(id, voters)
	}
	for _, n := range g.nodes {
		g.start(n)
	}
	create := fsm.Encode(&fsm.PutTopic{Topic: fsm.Topic{Name: topic, ReadQueues: 8, WriteQueues: 8, Perm: 6}})
	g.eventually("the topic is created", func() bool {
		done := make(chan error, 1)
		g.nodes[0].Propose(create, func(_ []byte, err error) { done <- err })
		return <-done == nil
	})
	return g
}

func (g *group) create(id ID, voters []ID) *node {
	n := &node{id: id, dir: filepath.Join(g.t.TempDir(), "group")}
	n.disk.real = !g.simulated
	require.NoError(g.t, Create(disk.OS{}, n.dir, id, voters))
	g.nodes = append(g.nodes, n)
	g.t.Cleanup(func() {
		if n.Replica != nil {
			g.stop(n)
		}
		g.net.heal(id)
		if g.t.Failed() {
			g.t.Logf("log of %s:\n%s", id, &n.log)
		}
	})
	return n
}

func (g *group) config(n *node) Config {
	return Config{
		Disk: map[bool]Disk{true: fullDisk{}, false: shortDisk{short: &n.short}}[n.full],
		Dir:  n.dir, Group: "broker-a", SegmentBytes: 8 << 20, CheckpointBytes: g.checkpointBytes, KeyIndex: true,
		Volume: &n.disk, MayLead: n.mayLead, Now: n.now, Pace: n.pace, Watchdog: n.watchdog,
		Logger: slog.New(slog.NewTextHandler(&n.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Dial:   func(ctx context.Context, to ID) (net.Conn, error) { return g.net.dial(ctx, n.id, to) },
	}
}

func (g *group) start(n *node) {
	r, err := Open(g.config(n))
	require.NoError(g.t, err)
	n.Replica = r
	g.net.attach(n.id, r)
}

func (g *group) stop(n *node) {
	g.net.attach(n.id, nil)
	require.NoError(g.t, n.Close())
	n.Replica = nil
}

// crash stops a node without its closing checkpoint.
func (g *group) crash(n *node) {
	n.fail(errors.New("crashed by the test"))
	g.stop(n)
}

func (g *group) eventually(what string, condition func() bool) {
	g.t.Helper()
	for limit := time.Now().Add(deadline); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(g.t, time.Now().Before(limit), "waited in vain until %s", what)
	}
}

func (g *group) running() []*node {
	return slices.DeleteFunc(slices.Clone(g.nodes), func(n *node) bool {
		return n.Replica == nil || n.Err() != nil || g.net.blocks(n.id, n.id)
	})
}

// roles waits until the running nodes agree on a leader among them.
func (g *group) roles() (leader *node, followers []*node) {
	g.t.Helper()
	g.eventually("a leader is agreed", func() bool {
		running := g.running()
		i := slices.IndexFunc(running, func(n *node) bool { return n.IsLeader() })
		if i < 0 {
			return false
		}
		leader = running[i]
		followers = slices.Delete(running, i, i+1)
		return !slices.ContainsFunc(followers, func(n *node) bool { return n.Status().Leader != leader.id })
	})
	return leader, followers
}

func (g *group) barrier(n *node) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	g.eventually("a barrier passes on "+string(n.id), func() bool { return n.Barrier(ctx) == nil })
}

// message returns the command that appends the numbered message to a queue.
func message(queue int32, number, size int) []byte {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, size), uint64(number))[:size]
	return fsm.Encode(&fsm.Append{Records: record.Append(nil, &record.Message{Topic: topic, QueueID: queue, Body: body})})
}

// stream is messages numbered from 0, sent to one queue, and what became of each.
type stream struct {
	queue   int32
	size    int
	pending sync.WaitGroup

	mu       sync.Mutex
	outcomes []*sendOutcome
}

type sendOutcome struct {
	err error
	fsm.Appended
}

func (s *stream) send(r *Replica, count int, then func()) {
	for range count {
		o := new(sendOutcome)
		s.mu.Lock()
		number := len(s.outcomes)
		s.outcomes = append(s.outcomes, o)
		s.mu.Unlock()
		s.pending.Add(1)
		r.Propose(message(s.queue, number, s.size), func(result []byte, err error) {
			defer s.pending.Done()
			if o.err = err; err == nil {
				o.err = fsm.DecodeResult(result, &o.Appended)
			}
			if then != nil {
				then()
			}
		})
	}
}

// flow keeps messages in flight until stop is called.
func (s *stream) flow(r *Replica, inFlight int, interval time.Duration) (stop func()) {
	slots, stopped := make(chan struct{}, inFlight), make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			select {
			case slots <- struct{}{}:
				s.send(r, 1, func() { <-slots })
				time.Sleep(interval)
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		sender.Wait()
		s.pending.Wait()
	}
}

func (s *stream) sent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.outcomes)
}

// failures waits for every outcome, and returns the errors among them.
func (s *stream) failures() (errs []error) {
	s.pending.Wait()
	for _, o := range s.outcomes {
		if o.err != nil {
			errs = append(errs, o.err)
		}
	}
	return errs
}

// fill commits count messages through n.
func (g *group) fill(n *node, queue int32, count, size int) *stream {
	g.t.Helper()
	s := &stream{queue: queue, size: size}
	s.send(n.Replica, count, nil)
	require.Empty(g.t, s.failures())
	return s
}

// stored returns the numbers of the messages in a queue.
func (g *group) stored(n *node, queue int32) (numbers []int) {
	messages := n.FSM().Store()
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	require.NoError(g.t, messages.AwaitDispatched(ctx))
	for end := int(messages.Bounds(topic, queue).Dispatched); len(numbers) < end; {
		entries, err := messages.Entries(nil, topic, queue, store.QueueOffset(len(numbers)), 1000)
		require.NoError(g.t, err)
		for _, e := range entries {
			data, err := messages.Read(nil, topic, queue, store.QueueOffset(len(numbers)), e)
			require.NoError(g.t, err)
			numbers = append(numbers, int(binary.BigEndian.Uint64(record.Record(data).Body())))
		}
	}
	return numbers
}

// verify checks that the running nodes converge on the same bytes; and that in each stream nothing
// is reordered or repeated, every acknowledgement is true and nothing refused is stored.
func (g *group) verify(streams ...*stream) {
	g.t.Helper()
	running := g.running()
	for _, s := range streams {
		s.pending.Wait()
	}
	for _, n := range running {
		g.barrier(n)
	}
	for _, n := range running[1:] {
		g.barrier(running[0])
		require.True(g.t, bytes.Equal(g.commitLog(running[0]), g.commitLog(n)), "the CommitLog of %s differs", n.id)
	}
	for _, s := range streams {
		numbers := g.stored(running[0], s.queue)
		require.True(g.t, slices.IsSorted(numbers), "out of order")
		require.Len(g.t, slices.Compact(slices.Clone(numbers)), len(numbers), "duplicates")
		for number, o := range s.outcomes {
			offset, present := slices.BinarySearch(numbers, number)
			switch {
			case o.err == nil && (!present || int(o.QueueOffset) != offset):
				g.t.Fatalf("message %d was acknowledged at %d; stored %t, at %d", number, o.QueueOffset, present, offset)
			case o.err != nil && !errors.Is(o.err, ErrUnknown):
				require.ErrorIs(g.t, o.err, ErrUnavailable)
				require.False(g.t, present, "message %d was refused, yet stored", number)
			}
		}
		for _, n := range running[1:] {
			require.True(g.t, slices.Equal(numbers, g.stored(n, s.queue)), "queue %d differs on %s", s.queue, n.id)
		}
	}
}

func (g *group) commitLog(n *node) (all []byte) {
	for at, end := store.LogOffset(0), n.FSM().ConfirmOffset(); at < end; {
		var err error
		all, at, err = n.FSM().Store().ReadLog(all, at, end, chunkBytes)
		require.NoError(g.t, err)
	}
	return all
}

// files returns the paths in a node's folder that match pattern, of which there must be one or more.
func (g *group) files(n *node, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(n.dir, filepath.FromSlash(pattern)))
	require.NoError(g.t, err)
	require.NotEmpty(g.t, paths, pattern)
	return paths
}

// flipBit damages a file in place. A negative offset counts from its end.
func flipBit(t testing.TB, path string, offset int64) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	if offset < 0 {
		offset, err = f.Seek(offset, io.SeekEnd)
		require.NoError(t, err)
	}
	b := make([]byte, 1)
	_, err = f.ReadAt(b, offset)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte{b[0] ^ 0x10}, offset)
	require.NoError(t, err)
}
