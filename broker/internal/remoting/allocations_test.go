//go:build !race

package remoting

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// frameOf encodes a request as the stock clients do.
func frameOf(t testing.TB, request *transport.Command) []byte {
	extFields := map[string]string{}
	for _, f := range request.Fields {
		extFields[f.Key] = f.Value
	}
	header, err := json.Marshal(map[string]any{"code": request.Code, "language": "JAVA", "extFields": extFields})
	require.NoError(t, err)
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(request.Body)))
	return append(append(binary.BigEndian.AppendUint32(frame, uint32(len(header))), header...), request.Body...)
}

func framesOf(t testing.TB, requests []*transport.Command) (frames []byte) {
	for _, request := range requests {
		frames = append(frames, frameOf(t, request)...)
	}
	return frames
}

// exchange writes frames back to back, and reads a success for each. It allocates nothing for them itself.
func exchange(t testing.TB, n *testNode, frames []byte, count int) {
	conn, err := net.Dial("tcp", n.endpoint.Address(n.endpoint.BrokerPort))
	require.NoError(t, err)
	defer conn.Close()
	answers := bufio.NewReaderSize(conn, 64<<10)
	go func() { _, _ = conn.Write(frames) }()
	const prefixBytes, success = 8, `{"code":0,`
	for range count {
		start, err := answers.Peek(prefixBytes + len(success))
		if err != nil || string(start[prefixBytes:]) != success {
			require.FailNow(t, "a request failed", "%q, %v", string(start), err)
		}
		_, _ = answers.Discard(4 + int(binary.BigEndian.Uint32(start))) // the next Peek fails too
	}
}

// costOf returns what the process allocates for each request. No other test may run beside it.
func costOf(t *testing.T, n *testNode, requests []*transport.Command) (allocations, bytes float64) {
	frames, count := framesOf(t, requests), float64(len(requests))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	exchange(t, n, frames, len(requests))
	runtime.ReadMemStats(&after)
	allocations, bytes = float64(after.Mallocs-before.Mallocs)/count, float64(after.TotalAlloc-before.TotalAlloc)/count
	t.Logf("request %d: %.1f allocations, %.0f bytes", requests[0].Code, allocations, bytes)
	return allocations, bytes
}

func repeated(request *transport.Command, count int) (requests []*transport.Command) {
	for range count {
		requests = append(requests, request)
	}
	return requests
}

var (
	kibibyteSend = request(protocol.SendMessageV2, fields{
		"a": "producer", "b": "T", "c": protocol.AutoCreateTopic, "d": 1, "e": 0, "f": 0, "g": 1700000000000, "h": 0, "j": 0, "k": false, "m": false,
		"i": "UNIQ_KEY\x017F000001000018B4AAC2000000000001\x02WAIT\x01true\x02",
	}, make([]byte, 1024))
	poppedQueue = fields{"consumerGroup": "g", "topic": "T", "queueId": 0}
	popOf32     = with(request(protocol.PopMessage, poppedQueue, nil), fields{"maxMsgNums": 32, "invisibleTime": 600_000, "exp": "*", "expType": "TAG"})
)

func acknowledgementsOf(n *testNode, from, count int) (requests []*transport.Command) {
	for offset := from; offset < from+count; offset++ {
		valid, _ := n.Core.Groups()[0].Tables().Delivered(fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}, store.QueueOffset(offset))
		requests = append(requests, with(request(protocol.AckMessage, poppedQueue, nil),
			fields{"offset": offset, "extraInfo": fmt.Sprintf("0 %d 0 0 0 broker-a 0 %d", valid.PopTime, offset)}))
	}
	return requests
}

func TestWhatASendAPopAndAnAcknowledgementAllocate(t *testing.T) {
	const messages = 9600
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty the pools
	n := startNode(t)
	c := n.client()
	c.must(kibibyteSend)
	// The bounds allow for pools that must still grow to the 4,096 requests that a connection may have in flight.
	costOf(t, n, repeated(kibibyteSend, messages)) // fills the pools
	allocations, bytes := costOf(t, n, repeated(kibibyteSend, messages))
	assert.Less(t, allocations, 13.0)
	assert.Less(t, bytes, 4600.0)

	c.must(popOf32)
	allocations, bytes = costOf(t, n, repeated(popOf32, messages/32-1))
	assert.Less(t, allocations/32, 5.0)
	assert.Less(t, bytes/32, 2500.0)

	allocations, bytes = costOf(t, n, acknowledgementsOf(n, 0, messages))
	assert.Less(t, allocations, 12.0)
	assert.Less(t, bytes, 1800.0)
}

// BenchmarkOneNode reports the time for a message at each step, with the requests back to back on one connection.
func BenchmarkOneNode(b *testing.B) {
	const messages = 3200
	n, done, took := startNode(b), 0, map[string]time.Duration{}
	n.client().must(kibibyteSend)
	step := func(name string, requests []*transport.Command) {
		frames, began := framesOf(b, requests), time.Now()
		exchange(b, n, frames, len(requests))
		took[name] += time.Since(began)
	}
	for ; b.Loop(); done += messages {
		step("ns/send", repeated(kibibyteSend, messages))
		step("ns/pop", repeated(popOf32, messages/32))
		step("ns/ack", acknowledgementsOf(n, done, messages))
	}
	for name, sum := range took {
		b.ReportMetric(float64(sum)/float64(done), name)
	}
}
