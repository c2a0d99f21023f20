package transport

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// requireNoneHeld checks that no further request reaches the handler while other work completes.
func (r *rig) requireNoneHeld() {
	r.t.Helper()
	c := r.dial(DialOptions{})
	for range 50 {
		_, err := c.Call(deadline(r.t), &Command{Code: codeEcho})
		require.NoError(r.t, err)
	}
	require.Empty(r.t, r.held)
}

func (r *rig) takeHeld(n int) []*Request {
	requests := make([]*Request, n)
	for i := range requests {
		requests[i] = next(r.t, r.held)
		r.t.Cleanup(requests[i].Drop)
	}
	return requests
}

func TestEachLimitStopsReadingUntilARequestIsFinishedOrParked(t *testing.T) {
	for name, options := range map[string]Options{
		"connection requests": {MaxConnRequests: 3},
		"connection bytes":    {MaxConnBytes: 25_000},
		"total requests":      {MaxRequests: 3},
		"total bytes":         {MaxBytes: 25_000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options)
			r.peer().pour(bytes.Repeat(encode(t, Command{Code: codeHold, Body: bulkBody[:10_000]}, JSON), 10))
			requests := r.takeHeld(3)
			r.requireNoneHeld()
			requests[0].Reply(&Command{})
			requests[1].Park()
			requests[1].Drop() // gives nothing back a second time
			r.takeHeld(2)
			r.requireNoneHeld()
		})
	}
}

func TestListenersShareTheTotal(t *testing.T) {
	r := newRig(t, Options{MaxRequests: 1})
	frame := encode(t, Command{Code: codeHold, Body: bulkBody[:10_000]}, JSON)
	r.peer().send(frame)
	first := r.takeHeld(1)[0]
	r.addr = r.listen()
	r.peer().send(frame)
	eventually(t, func() bool { return queueLength(&r.sharedLimits.inFlight) == 1 })
	first.Drop()
	require.Equal(t, r.addr, r.takeHeld(1)[0].Conn.LocalAddr().String())
}

func TestResponseToAPushGetsPastAFullBudget(t *testing.T) {
	for name, options := range map[string]Options{"connection": {MaxConnRequests: 4}, "total": {MaxRequests: 4}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options)
			c := r.dial(DialOptions{OnRequest: func(push *Request) { push.Reply(&Command{Body: bulkBody}) }})
			for range 6 { // two of them stand between the server and the response
				require.NoError(t, c.Notify(&Command{Code: codeHold}))
			}
			requests := r.takeHeld(4)
			r.requireNoneHeld()
			response, err := requests[0].Conn.Call(deadline(t), &Command{Code: 326})
			require.NoError(t, err)
			require.Len(t, response.Body, len(bulkBody))
		})
	}
}

func TestClientThatNeverReadsPinsLittleAndCostsOnlyItself(t *testing.T) {
	r := newRig(t, Options{MaxBytes: 10_000, WriteTimeout: time.Hour, StallTimeout: time.Hour})
	echoes := bytes.Repeat(encode(t, Command{Code: codeEcho, Body: bulkBody}, JSON), 200)
	pulls := bytes.Repeat(encode(t, Command{Code: codeBulk}, JSON), 10_000)
	r.peer().pour(echoes)
	r.peer().pour(pulls)
	eventually(t, func() bool {
		return r.sharedLimits.unsentBytes.Load() >= backlogBytes && r.sharedLimits.lazyReplies.Load() == backlogReplies
	})
	r.requireServing()
	require.Less(t, r.sharedLimits.unsentBytes.Load(), int64(2*backlogBytes))
	require.LessOrEqual(t, r.sharedLimits.lazyReplies.Load(), int64(backlogReplies))
}

func TestPushesToAClientThatNeverReadsAreRefused(t *testing.T) {
	r := newRig(t, Options{MaxConnBytes: 1 << 20})
	r.peer().send(encode(t, Command{Code: codeHold}, JSON))
	c := r.takeHeld(1)[0].Conn
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		err = c.Notify(&Command{Body: bulkBody})
	}
	require.ErrorIs(t, err, ErrBacklog)
}

func TestStalledWriteEndsTheConnection(t *testing.T) {
	r := newRig(t, Options{WriteTimeout: 100 * time.Millisecond})
	r.peer().pour(bytes.Repeat(encode(t, Command{Code: codeBulk}, JSON), 1000))
	next(t, r.closed)
	require.Contains(t, r.logged(), "has not read its responses for 100ms")
}

func TestStalledReaderGivesWayWhenOutputMemoryRunsOut(t *testing.T) {
	r := newRig(t, Options{MaxUnsentBytes: 1 << 20, StallTimeout: 100 * time.Millisecond, WriteTimeout: time.Hour})
	r.peer().send(encode(t, Command{Code: codeHold}, JSON))
	r.takeHeld(1)[0].Reply(&Command{Body: make([]byte, 15<<20)}) // more than the kernel buffers

	p := r.peer()
	p.send(encode(t, Command{Code: codeHold}, JSON))
	var unsentAtBuild atomic.Int64
	r.takeHeld(1)[0].ReplyLazily(0, func() *Command {
		unsentAtBuild.Store(r.sharedLimits.unsentBytes.Load())
		return &Command{Remark: "built"}
	})
	require.Equal(t, "built", p.receive().Remark)
	require.Zero(t, unsentAtBuild.Load())
	next(t, r.closed)
	require.Contains(t, r.logged(), "others need the memory")
}

func TestStalledSendersGiveWayWhenFrameMemoryRunsOut(t *testing.T) {
	r := newRig(t, Options{MaxArrivingBytes: 1 << 20, StallTimeout: 500 * time.Millisecond})
	frame := encode(t, Command{Code: codeEcho, Body: make([]byte, 4<<20)}, JSON)
	for range 2 {
		r.peer().pour(frame[:len(frame)-1])
	}
	eventually(t, func() bool { return strings.Contains(r.logged(), "stalled within a frame") })
	eventually(t, func() bool { return len(r.closed) == 2 })
	r.requireServing()
}

func TestSlowSenderIsLeftAloneWhileMemoryLasts(t *testing.T) {
	r := newRig(t, Options{StallTimeout: 4 * time.Millisecond})
	p, frame := r.peer(), encode(t, Command{Code: codeEcho, Body: bulkBody}, JSON)
	p.send(frame[:len(frame)/2])
	eventually(t, func() bool { return used(&r.sharedLimits.arriving).bytes > 0 })
	start := r.sharedLimits.clock.Load()
	eventually(t, func() bool { return r.sharedLimits.clock.Load() > start+20 })
	p.send(frame[len(frame)/2:])
	require.Equal(t, bulkBody, p.receive().Body)
}

func liveBytes() int {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

func TestIdleAndStalledConnectionsCostLittle(t *testing.T) {
	const connections = 2000
	hello := encode(t, Command{Code: codeEcho, Body: bulkBody[:8000]}, JSON)
	announcement := encode(t, Command{Code: codeEcho, Body: make([]byte, 15<<20)}, JSON)[:200]
	for name, tail := range map[string][]byte{"idle": nil, "stalled in a huge frame": bytes.Clone(announcement)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			before := liveBytes()
			for range connections {
				p := r.peer()
				p.send(append(bytes.Clone(hello), tail...))
				p.receive()
			}
			r.requireServing()
			each := (liveBytes() - before) / connections
			t.Logf("%d bytes a connection, both ends included", each)
			require.Less(t, each, 24<<10)
			eventually(t, func() bool {
				return used(&r.sharedLimits.arriving) == load{} && used(&r.sharedLimits.inFlight) == load{}
			})
		})
	}
}

func TestRepliesBeingBuiltCountAsOutput(t *testing.T) {
	const limit = 8 << 20
	r := newRig(t, Options{MaxUnsentBytes: limit})
	ask := func(bodyBytes int, build func() *Command) peer {
		p := r.peer()
		p.send(encode(t, Command{Code: codeHold}, JSON))
		r.takeHeld(1)[0].ReplyLazily(bodyBytes, build)
		return p
	}
	var finished atomic.Bool
	proceed := make(chan struct{})
	ask(limit, func() *Command {
		<-proceed
		finished.Store(true)
		return &Command{}
	})
	eventually(t, func() bool { return r.sharedLimits.unsentBytes.Load() == limit })
	large := ask(limit, func() *Command { return &Command{Remark: fmt.Sprint(finished.Load())} })
	require.Equal(t, "small", ask(progressBytes, func() *Command { return &Command{Remark: "small"} }).receive().Remark)
	close(proceed)
	require.Equal(t, "true", large.receive().Remark, "whether the first was built before the second")
}
