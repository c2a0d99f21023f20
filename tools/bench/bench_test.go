package bench

import (
	"context"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

func TestEveryAcknowledgedMessageIsThereWithItsOwnKey(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups, settings.AutoCreateTopics = 2, false
	node := servertest.Start(t, settings)
	o := Options{
		Client: client.Options{NameServers: []string{node.NameServer}, Timeout: servertest.Patience},
		Topic:  "bench", Queues: 3, InFlight: 8, Connections: 2, MessageBytes: 100, Duration: 200 * time.Millisecond,
	}
	routed, err := Run(t.Context(), o)
	require.NoError(t, err)
	require.Equal(t, 6, routed.Queues)

	o.Broker, o.Queues, o.Client.Encoding = config.HostPort(node.Bind, node.BrokerPort), 1, transport.Binary
	direct, err := Run(t.Context(), o)
	require.NoError(t, err)
	for _, r := range []Result{routed, direct} {
		require.Positive(t, r.Acknowledged)
		require.Equal(t, r.Acknowledged, r.Stored)
		require.Empty(t, r.Errors)
		require.Empty(t, r.Mismatches)
	}

	reader, keys := client.New(o.Client), map[string]bool{}
	defer reader.Close()
	require.NoError(t, reader.Consume(t.Context(), client.Subscription{Topic: "bench", From: client.FromStart}, func(m client.Message) error {
		require.Len(t, m.Body(), 100)
		keys[string(m.Property(record.PropUniqueKey))] = true
		return nil
	}))
	require.Len(t, keys, int(routed.Acknowledged+direct.Acknowledged))
}

func TestFixedRateBatchesReachAConsumerAndCanBeReadAgain(t *testing.T) {
	t.Parallel()
	node := servertest.Start(t, servertest.Settings(t))
	o := Options{
		Client: client.Options{NameServers: []string{node.NameServer}, Timeout: servertest.Patience},
		Topic:  "bench", Queues: 2, InFlight: 8, Connections: 1, MessageBytes: 100, Duration: 300 * time.Millisecond,
		Rate: 20, Batch: 5, Consume: true,
	}
	_, err := Read(t.Context(), o)
	require.ErrorContains(t, err, "holds no message")
	began := time.Now()
	sent, err := Run(t.Context(), o)
	require.NoError(t, err)
	require.Empty(t, sent.Mismatches)
	require.Equal(t, sent.Acknowledged, sent.Stored)
	require.LessOrEqual(t, float64(sent.Stored), 5*(1+20*time.Since(began).Seconds()))
	require.Positive(t, sent.Delivery.P50)
	read, err := Read(t.Context(), o)
	require.NoError(t, err)
	require.Positive(t, read.MessagesPerSecond)
}

func TestOverGRPCEachMessageIsCountedOnceAndReadOnce(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups = 2
	node := servertest.Start(t, settings)
	o := Options{
		Client: client.Options{NameServers: []string{node.NameServer}, Timeout: servertest.Patience}, GRPC: []string{node.GRPC},
		Topic: "bench", Queues: 2, InFlight: 8, Connections: 2, MessageBytes: 100, Duration: 300 * time.Millisecond, Batch: 2, Rate: 100,
	}
	for _, o.Consume = range []bool{false, true, false} {
		sent, err := Run(t.Context(), o)
		require.NoError(t, err)
		require.Empty(t, sent.Mismatches)
		require.True(t, sent.Acknowledged > 0 && sent.Acknowledged == sent.Stored && sent.Queues == 4, "%+v", sent)
	}
	o.Duration = servertest.Patience
	read, err := Read(t.Context(), o)
	require.NoError(t, err)
	require.Positive(t, read.MessagesPerSecond)
	_, err = Read(t.Context(), o)
	require.ErrorContains(t, err, "has read all")
}

func TestPopsTakeEachMessageOnce(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups = 2
	node := servertest.Start(t, settings)
	o := Options{
		Client: client.Options{NameServers: []string{node.NameServer}, Timeout: servertest.Patience},
		Topic:  "bench", Queues: 2, InFlight: 64, Connections: 1, MessageBytes: 100,
	}
	for _, o.Pop = range []int{1, 7} {
		o.Duration = 100 * time.Millisecond
		sent, err := Run(t.Context(), o)
		require.NoError(t, err)
		o.Duration = servertest.Patience
		popped, err := Read(t.Context(), o)
		require.NoError(t, err)
		require.Equal(t, sent.Acknowledged, popped.Acknowledged)
	}
	_, err := Read(t.Context(), o)
	require.ErrorContains(t, err, "has read all")
}

// faultyBroker has one queue. It mistreats its fifth send, and ends the run at its twentieth.
type faultyBroker struct {
	mistreat func(*transport.Request) (stored int64)
	finish   context.CancelFunc

	mu            sync.Mutex
	sends, stored int64
}

func (*faultyBroker) Closed(*transport.Conn) {}

func (b *faultyBroker) Handle(r *transport.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Code == protocol.SendMessageV2 {
		switch b.sends++; b.sends {
		case 5:
			b.stored += b.mistreat(r)
			return
		case 20:
			b.finish()
		}
		b.stored++
	}
	r.Reply(client.NewRequest(protocol.Success, "offset", b.stored))
}

func TestFaultsAreCounted(t *testing.T) {
	t.Parallel()
	answer := func(code int, stored int64) func(*transport.Request) int64 {
		return func(r *transport.Request) int64 {
			r.Reply(&transport.Command{Code: code, Remark: "no room"})
			return stored
		}
	}
	for name, c := range map[string]struct {
		mistreat func(*transport.Request) int64
		failure  string
		mismatch bool
	}{
		"acknowledged but lost": {mistreat: answer(protocol.Success, 0), mismatch: true},
		"stored twice":          {mistreat: answer(protocol.Success, 2), mismatch: true},
		"refused":               {mistreat: answer(protocol.ServiceNotAvailable, 0), failure: "code 14: no room"},
		"refused but stored":    {mistreat: answer(protocol.ServiceNotAvailable, 1), failure: "code 14: no room"},
		"never answered":        {mistreat: func(r *transport.Request) int64 { r.Drop(); return 0 }, failure: "no answer"},
		"connection lost":       {mistreat: func(r *transport.Request) int64 { r.Conn.Close(); return 0 }, failure: "no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, finish := context.WithCancel(t.Context())
			address := config.HostPort("127.0.0.1", freeport.Block(t, 1))
			listener, err := net.Listen("tcp", address)
			require.NoError(t, err)
			server := transport.NewServer(transport.Options{})
			go func() { _ = server.Serve(listener, &faultyBroker{mistreat: c.mistreat, finish: finish}) }()
			defer func() { require.NoError(t, server.Shutdown(t.Context())) }()

			r, err := Run(ctx, Options{
				Client: client.Options{Timeout: 5 * time.Second}, Broker: address,
				Topic: "bench", Queues: 1, InFlight: 2, Connections: 2, MessageBytes: 1, Duration: servertest.Patience,
			})
			require.NoError(t, err)
			require.Equal(t, c.mismatch, len(r.Mismatches) == 1, r.Mismatches)
			require.Positive(t, r.MessagesPerSecond)
			require.Positive(t, r.Latency.Max)
			if c.failure == "" {
				require.Zero(t, r.Failed)
				return
			}
			require.EqualValues(t, 1, r.Failed)
			require.Len(t, r.Errors, 1)
			for kind := range r.Errors {
				require.Contains(t, kind, c.failure)
			}
		})
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(rapid.Int64Range(0, math.MaxInt64), 1, 200).Draw(t, "samples")
		q := rapid.Float64Range(0.001, 1).Draw(t, "quantile")
		var h histogram
		for _, sample := range samples {
			h.add(time.Duration(sample))
		}
		slices.Sort(samples)
		exact, got := samples[int(math.Ceil(q*float64(len(samples))))-1], int64(h.quantile(q))
		require.GreaterOrEqual(t, got, exact)
		require.LessOrEqual(t, got-exact, exact/100)
	})
}
