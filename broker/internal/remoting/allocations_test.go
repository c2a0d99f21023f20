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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// frameOf encodes a request as the stock clients do.
func frameOf(t *testing.T, request *transport.Command) []byte {
	extFields := map[string]string{}
	for _, f := range request.Fields {
		extFields[f.Key] = f.Value
	}
	header, err := json.Marshal(map[string]any{"code": request.Code, "language": "JAVA", "extFields": extFields})
	require.NoError(t, err)
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(request.Body)))
	return append(append(binary.BigEndian.AppendUint32(frame, uint32(len(header))), header...), request.Body...)
}

// costOf returns what the process allocates for each request, when they come back to back. It allocates
// nothing for them itself, and no other test may run beside it.
func costOf(t *testing.T, n *testNode, requests []*transport.Command) (allocations, bytes float64) {
	var frames []byte
	for _, request := range requests {
		frames = append(frames, frameOf(t, request)...)
	}
	conn, err := net.Dial("tcp", n.endpoint.Address(n.endpoint.BrokerPort))
	require.NoError(t, err)
	defer conn.Close()
	answers := bufio.NewReaderSize(conn, 64<<10)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	go func() { _, _ = conn.Write(frames) }()
	const prefixBytes, success = 8, `{"code":0,`
	for range requests {
		start, err := answers.Peek(prefixBytes + len(success))
		if err != nil || string(start[prefixBytes:]) != success {
			require.FailNow(t, "a request failed", "%q, %v", string(start), err)
		}
		_, _ = answers.Discard(4 + int(binary.BigEndian.Uint32(start))) // the next Peek fails too
	}
	runtime.ReadMemStats(&after)
	count := float64(len(requests))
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

func TestWhatASendAPopAndAnAcknowledgementAllocate(t *testing.T) {
	const messages = 9600
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty the pools
	n := startNode(t)
	c := n.client()
	send := request(protocol.SendMessageV2, fields{
		"a": "producer", "b": "T", "c": protocol.AutoCreateTopic, "d": 1, "e": 0, "f": 0, "g": 1700000000000, "h": 0, "j": 0, "k": false, "m": false,
		"i": "UNIQ_KEY\x017F000001000018B4AAC2000000000001\x02WAIT\x01true\x02",
	}, make([]byte, 1024))
	c.must(send)
	// The bounds allow for pools that must still grow to the 4,096 requests that a connection may have in flight.
	costOf(t, n, repeated(send, messages)) // fills the pools
	allocations, bytes := costOf(t, n, repeated(send, messages))
	assert.Less(t, allocations, 13.0)
	assert.Less(t, bytes, 4600.0)

	queue := fields{"consumerGroup": "g", "topic": "T", "queueId": 0}
	pop := with(request(protocol.PopMessage, queue, nil), fields{"maxMsgNums": 32, "invisibleTime": 600_000, "exp": "*", "expType": "TAG"})
	c.must(pop)
	allocations, bytes = costOf(t, n, repeated(pop, messages/32-1))
	assert.Less(t, allocations/32, 5.0)
	assert.Less(t, bytes/32, 2500.0)

	var acknowledgements []*transport.Command
	for offset := range messages {
		valid, _ := n.Core.Groups()[0].Tables().Delivered(fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}, store.QueueOffset(offset))
		acknowledgements = append(acknowledgements, with(request(protocol.AckMessage, queue, nil),
			fields{"offset": offset, "extraInfo": fmt.Sprintf("0 %d 0 0 0 broker-a 0 %d", valid.PopTime, offset)}))
	}
	allocations, bytes = costOf(t, n, acknowledgements)
	assert.Less(t, allocations, 12.0)
	assert.Less(t, bytes, 1800.0)
}
