package grpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/tools/client"
)

func (c caller) endpoints(n *node) (addresses []string) {
	host, port, _ := net.SplitHostPort(n.GRPC)
	number, _ := net.LookupPort("tcp", port)
	route, err := c.Stub.QueryRoute(c.ctx(), &pb.QueryRouteRequest{Topic: named("T"), Endpoints: &pb.Endpoints{Addresses: []*pb.Address{{Host: host, Port: int32(number)}}}})
	requireCode(c.t, pb.Code_OK, route, err)
	for _, address := range route.MessageQueues[0].Broker.Endpoints.Addresses {
		addresses = append(addresses, config.HostPort(address.Host, int(address.Port)))
	}
	return addresses
}

func TestRoutesListEveryMemberAndANodeThatIsCutOffTakesNoClients(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	c, all := nodes[0].connect(), []string{nodes[0].GRPC, nodes[1].GRPC, nodes[2].GRPC}
	c.send(message("a"))
	eventually(t, func() bool { return slices.Equal(all, c.endpoints(nodes[0])) })
	require.NoError(t, nodes[2].Kill())
	require.Equal(t, all, c.endpoints(nodes[0]))

	stream, _ := c.open(c.ctx(), producing("T"))
	require.NoError(t, nodes[1].Kill())
	_, err := stream.Recv()
	require.Equal(t, codes.Unavailable, status.Code(err))
	_, err = health.NewHealthClient(nodes[0].dial()).Check(t.Context(), &health.HealthCheckRequest{})
	require.Equal(t, codes.Unavailable, status.Code(err))
}

func TestOnlyAnAccessPointThatARouteRepeatsIsLimited(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, member := n.connect(), netip.MustParseAddrPort(n.GRPC)
	for host, want := range map[string]pb.Code{member.Addr().String(): pb.Code_OK, "balancer": pb.Code_ILLEGAL_ACCESS_POINT} {
		addresses := slices.Repeat([]*pb.Address{{Host: host, Port: int32(member.Port())}}, 100)
		route, err := c.Stub.QueryRoute(c.ctx(), &pb.QueryRouteRequest{Topic: named("T"), Endpoints: &pb.Endpoints{Addresses: addresses}})
		requireCode(t, want, route, err)
	}
}

func TestAStopEndsAHeldReceiveWithoutAnErrorAndTellsWhoeverWatchesTheHealth(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, checker := n.connect(), health.NewHealthClient(n.dial())
	_, err := checker.Check(t.Context(), &health.HealthCheckRequest{Service: "another"})
	require.Equal(t, codes.NotFound, status.Code(err))
	watch, err := checker.Watch(t.Context(), &health.HealthCheckRequest{Service: pb.MessagingService_ServiceDesc.ServiceName})
	require.NoError(t, err)
	requireState := func(want health.HealthCheckResponse_ServingStatus) {
		state, err := watch.Recv()
		require.NoError(t, err)
		require.Equal(t, want, state.Status)
	}
	requireState(health.HealthCheckResponse_SERVING)

	silent, err := net.Dial("tcp", n.GRPC) // which must not hold the stop up
	require.NoError(t, err)
	defer silent.Close()
	require.Empty(t, c.receive("g", atOnce))
	held, err := c.Stub.ReceiveMessage(c.ctx(), receiving("g"))
	require.NoError(t, err)
	require.Empty(t, c.receive("g", atOnce)) // so the other has arrived
	require.NoError(t, n.Stop())
	expect(t, pb.Code_OK)(held.Recv())
	requireState(health.HealthCheckResponse_NOT_SERVING)
	_, err = silent.Read(make([]byte, 1))
	require.Error(t, err)
}

func TestOneConnectionsExcessCostsOnlyItself(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	greedy, conn, modest := n.connect(), n.dial(), n.connect()
	ctx, cancel := context.WithCancel(greedy.ctx())
	defer cancel()

	var refused *pb.Status
	for i := 0; refused.GetCode() != pb.Code_TOO_MANY_REQUESTS; i++ {
		require.LessOrEqual(t, i, 1000)
		answer, err := greedy.Stub.Heartbeat(metadata.AppendToOutgoingContext(t.Context(), "x-mq-client-id", fmt.Sprint(i)), &pb.HeartbeatRequest{})
		require.NoError(t, err)
		refused = answer.Status
	}
	for i, code := 0, pb.Code_OK; code != pb.Code_TOO_MANY_REQUESTS; i++ {
		require.LessOrEqual(t, i, 2000)
		_, answer := caller{&client.GRPC{Stub: pb.NewMessagingServiceClient(conn)}, t}.open(ctx, &pb.Settings{PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{}}})
		code = answer.Status.Code
	}
	// Calls that never end hold their share of the node's, until a further one is refused.
	unending, large := n.dial(), &pb.SendMessageRequest{Messages: []*pb.Message{message("a", func(m *pb.Message) { m.Body = make([]byte, 60<<10) })}}
	eventually(t, func() bool {
		for range 50 {
			stream, err := unending.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, pb.MessagingService_SendMessage_FullMethodName)
			require.NoError(t, err)
			_ = stream.SendMsg(large) // the last ones are refused
		}
		answer, err := pb.NewMessagingServiceClient(unending).SendMessage(ctx, large)
		return err == nil && answer.Status.Code == pb.Code_TOO_MANY_REQUESTS
	})
	modest.send(message(strings.Repeat("large ", 100_000)))
	modest.open(modest.ctx(), producing("T"))
}

// stalledConn takes no more input once it is told to.
type stalledConn struct {
	net.Conn
	stall, end <-chan struct{}
}

func (c stalledConn) Read(p []byte) (int, error) {
	select {
	case <-c.stall:
		<-c.end
		return 0, net.ErrClosed
	default:
		return c.Conn.Read(p)
	}
}

func TestConsumersThatTakeNoAnswersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, stall := n.connect(), make(chan struct{})
	const stalled = 12 // of which the node has memory for eight
	for i := range stalled {
		group, slow := fmt.Sprint("slow", i), pb.NewMessagingServiceClient(n.dial(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			return stalledConn{conn, stall, t.Context().Done()}, err
		}), grpc.WithStaticStreamWindowSize(64<<10)))
		_, err := slow.ReceiveMessage(c.ctx(), receiving(group))
		require.NoError(t, err)
		eventually(t, func() bool { return n.remoting.API(t.Context(), "GET", "/consumer-groups/"+group, nil, nil) == nil })
	}
	close(stall)
	c.send(message(strings.Repeat("4 MB", 1_000_000)))
	for i := range stalled {
		eventually(t, func() bool {
			group := n.group(fmt.Sprint("slow", i))
			return group.Members == 0 || slices.ContainsFunc(group.Positions, func(p api.Position) bool { return p.InFlight > 0 })
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second) // before the stalled ones run out of time anyway
	defer cancel()
	got, err := c.ReceiveWith(ctx, receiving("g"))
	require.NoError(t, err)
	require.Len(t, got, 1)
}

// This client gives its streams no window, so no answer can leave the node.
func TestAConnectionWhoseAnswersPileUpIsClosed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	conn, err := net.Dial("tcp", n.GRPC)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(45*time.Second))) // before an unanswered ping would close it
	_, err = conn.Write([]byte(http2.ClientPreface))
	frames := http2.NewFramer(conn, conn)
	require.NoError(t, errors.Join(err, frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})))
	go func() {
		var block bytes.Buffer
		headers := hpack.NewEncoder(&block)
		for stream := uint32(1); stream < 2000; stream += 2 {
			block.Reset()
			for _, field := range [][2]string{
				{":method", "POST"}, {":scheme", "http"}, {":authority", n.GRPC}, {":path", pb.MessagingService_Heartbeat_FullMethodName}, {"content-type", "application/grpc"},
			} {
				_ = headers.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
			}
			_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true}) // until it is closed
		}
	}()
	_, err = io.Copy(io.Discard, conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)

	// One that takes its answers can have any number.
	c := n.connect()
	stream, _ := c.open(c.ctx(), producing("T"))
	for range 1000 {
		expect(t, pb.Code_CLIENT_ID_REQUIRED)(c.Stub.Heartbeat(t.Context(), &pb.HeartbeatRequest{}))
	}
	require.NoError(t, stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: producing("T")}}))
	expect(t, pb.Code_OK)(stream.Recv())
}
