package faults

import (
	"encoding/binary"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func frame(announced int, header string) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(announced)), uint32(len(header))), header...)
}

func TestCrowdOfIdleStalledAndDeafClientsCostsOthersNothing(t *testing.T) {
	t.Parallel()
	const idle, stalled, deaf = 2500, 2500, 50
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--topics", "large:1,t:1"}})
	n := c.Nodes[0]
	// A pull that creates its group, or reaches the queue's end, waits for Raft and may time out in such a crowd.
	for range 16 {
		n.Broker(0).Send("large", 0, "", strings.Repeat("x", 30<<10))
	}
	require.Len(t, n.Broker(0).ReadQueue("large", 0), 16)
	pull := `{"code":11,"extFields":{"consumerGroup":"` + harness.Reader + `","topic":"large","queueId":0,"queueOffset":0,"maxMsgNums":32,"sysFlag":4,"subscription":"*"}}`
	connect := func(count int, says []byte) (conn net.Conn) {
		for range count {
			opened, err := net.Dial("tcp", n.BrokerAddr(0))
			require.NoError(t, err)
			t.Cleanup(func() { _ = opened.Close() })
			_, err = opened.Write(says)
			require.NoError(t, err)
			conn = opened
		}
		return conn
	}
	connect(idle, nil)
	connect(stalled, append(frame(15<<20, `{"code":10}`), make([]byte, 2<<10)...))
	// Together these ask for 2.4 GB. The first answer's length shows that the pulls are served.
	last := connect(deaf, []byte(strings.Repeat(string(frame(4+len(pull), pull)), 200)))
	var length uint32
	require.NoError(t, binary.Read(last, binary.BigEndian, &length))
	require.Greater(t, length, uint32(240<<10))

	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: 500, Size: 8 << 10, NoRetry: true})
	load.Await(500)
	load.RequireConsumed(c.NameServers())
	require.Empty(t, load.Failures())
	t.Log("anonymous memory, in MiB:", n.AnonymousBytes()>>20)
	require.Less(t, n.AnonymousBytes(), int64(400<<20))
}
