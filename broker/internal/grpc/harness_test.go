package grpc_test

import (
	"context"
	"flag"
	"net/http"
	"os"
	"testing"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
	"github.com/raftmq/raftmq/tools/client"
)

func TestMain(m *testing.M) {
	// These tests mostly wait. The command line is parsed later, so it can still say otherwise.
	_ = flag.Set("test.parallel", "6")
	os.Exit(m.Run())
}

const patience = servertest.Patience

// node is a real one, with an administrator's Remoting client.
type node struct {
	*servertest.Node
	t        *testing.T
	remoting *client.Client
}

func startCluster(t *testing.T, size int, tune ...func(*config.Settings)) (nodes []*node) {
	all := servertest.ClusterSettings(t, size)
	for i := range all {
		for _, change := range tune {
			change(&all[i])
		}
	}
	for _, n := range servertest.StartAll(t, all) {
		options := client.Options{NameServers: []string{n.NameServer}, Timeout: patience}
		if n.Secret != "" {
			options.User, options.Password = protocol.ClusterUser, n.Secret
		}
		nodes = append(nodes, &node{n, t, client.New(options)})
		t.Cleanup(nodes[len(nodes)-1].remoting.Close)
	}
	return nodes
}

func startNode(t *testing.T, tune ...func(*config.Settings)) *node {
	return startCluster(t, 1, tune...)[0]
}

func (n *node) api(method, route string, body, into any) {
	n.t.Helper()
	require.NoError(n.t, n.remoting.API(n.t.Context(), method, route, body, into))
}

func (n *node) createGroup(name string, settings api.GroupSettings) {
	n.api(http.MethodPost, "/consumer-groups/"+name, api.GroupChange{GroupSettings: settings}, nil)
}

func (n *node) group(name string) (group api.ConsumerGroup) {
	n.api(http.MethodGet, "/consumer-groups/"+name, nil, &group)
	return group
}

// caller is one gRPC client.
type caller struct {
	*client.GRPC
	t *testing.T
}

func (n *node) connect(tune ...func(*client.Options)) caller {
	options := client.Options{Timeout: patience}
	for _, change := range tune {
		change(&options)
	}
	c, err := client.NewGRPC([]string{n.GRPC}, options)
	require.NoError(n.t, err)
	n.t.Cleanup(c.Close)
	return caller{c, n.t}
}

func (c caller) ctx() context.Context { return c.Context(c.t.Context()) }

func named(name string) *pb.Resource { return &pb.Resource{Name: name} }

// message returns a valid one for topic T.
func message(body string, changes ...func(*pb.Message)) *pb.Message {
	m := &pb.Message{Topic: named("T"), Body: []byte(body), SystemProperties: &pb.SystemProperties{MessageId: "id of " + body[:min(len(body), 20)]}}
	for _, change := range changes {
		change(m)
	}
	return m
}

func system(change func(*pb.SystemProperties)) func(*pb.Message) {
	return func(m *pb.Message) { change(m.SystemProperties) }
}

func (c caller) trySend(messages ...*pb.Message) *pb.SendMessageResponse {
	c.t.Helper()
	answer, err := c.Stub.SendMessage(c.ctx(), &pb.SendMessageRequest{Messages: messages})
	require.NoError(c.t, err)
	return answer
}

func (c caller) send(messages ...*pb.Message) *pb.SendResultEntry {
	c.t.Helper()
	answer := c.trySend(messages...)
	requireCode(c.t, pb.Code_OK, answer, nil)
	return answer.Entries[0]
}

// receiving returns a simple consumer's request for topic T, which waits for a message.
func receiving(group string, changes ...func(*pb.ReceiveMessageRequest)) *pb.ReceiveMessageRequest {
	request := &pb.ReceiveMessageRequest{
		Group: named(group), MessageQueue: &pb.MessageQueue{Topic: named("T"), Broker: &pb.Broker{Name: "broker-a"}}, BatchSize: 32,
		InvisibleDuration: durationpb.New(time.Hour), LongPollingTimeout: durationpb.New(patience),
	}
	for _, change := range changes {
		change(request)
	}
	return request
}

func atOnce(r *pb.ReceiveMessageRequest) { r.LongPollingTimeout = durationpb.New(0) }
func pushed(r *pb.ReceiveMessageRequest) { r.AutoRenew, r.InvisibleDuration = true, nil }

func (c caller) receive(group string, changes ...func(*pb.ReceiveMessageRequest)) []*pb.Message {
	c.t.Helper()
	messages, err := c.ReceiveWith(c.t.Context(), receiving(group, changes...))
	require.NoError(c.t, err)
	return messages
}

func bodies(messages []*pb.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return all
}

// open starts a Telemetry stream, and returns the answer to its first Settings.
func (c caller) open(ctx context.Context, settings *pb.Settings) (pb.MessagingService_TelemetryClient, *pb.TelemetryCommand) {
	c.t.Helper()
	stream, err := c.Stub.Telemetry(ctx)
	require.NoError(c.t, err)
	_ = stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: settings}}) // a refusal may come first
	answer, err := stream.Recv()
	require.NoError(c.t, err)
	return stream, answer
}

func producing(topic string) *pb.Settings {
	return &pb.Settings{ClientType: new(pb.ClientType_PRODUCER), PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{Topics: []*pb.Resource{named(topic)}}}}
}

func consuming(group, topic string) *pb.Settings {
	return &pb.Settings{ClientType: new(pb.ClientType_PUSH_CONSUMER), PubSub: &pb.Settings_Subscription{Subscription: &pb.Subscription{
		Group: named(group), Subscriptions: []*pb.SubscriptionEntry{{Topic: named(topic)}},
	}}}
}

type answer interface{ GetStatus() *pb.Status }

func requireCode(t *testing.T, want pb.Code, got answer, err error) {
	t.Helper()
	require.NoError(t, err)
	require.Equal(t, want.String(), got.GetStatus().GetCode().String(), got.GetStatus().GetMessage())
}

// expect returns a requireCode that takes the results of a call.
func expect(t *testing.T, want pb.Code) func(answer, error) {
	return func(got answer, err error) {
		t.Helper()
		requireCode(t, want, got, err)
	}
}

func requireRefusal(t *testing.T, want pb.Code, err error) {
	t.Helper()
	var refusal *client.Refusal
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, want.String(), pb.Code(refusal.Code).String(), refusal.Remark)
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "it did not happen in %v", patience)
	}
}
