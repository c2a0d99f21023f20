package grpc_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/server/config"
)

func TestAnIllegalReceiveGetsItsOwnStatusAndTakesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *config.Settings) {
		s.AutoCreateTopics, s.AutoCreateGroups, s.Topics = false, false, []config.Topic{{Name: "T"}}
	})
	n.createGroup("g", api.GroupSettings{})
	n.createGroup("off", api.GroupSettings{Enabled: new(false)})
	c := n.connect()
	c.send(message("a"))
	type request = pb.ReceiveMessageRequest
	for _, row := range []struct {
		want   pb.Code
		change func(*request)
	}{
		{pb.Code_ILLEGAL_CONSUMER_GROUP, func(r *request) { r.Group = nil }},
		{pb.Code_ILLEGAL_TOPIC, func(r *request) { r.MessageQueue = nil }},
		{pb.Code_CONSUMER_GROUP_NOT_FOUND, func(r *request) { r.Group.Name = "typo" }},
		{pb.Code_TOPIC_NOT_FOUND, func(r *request) { r.MessageQueue.Topic.Name = "typo" }},
		{pb.Code_FORBIDDEN, func(r *request) { r.MessageQueue.Topic.Name = "%RETRY%g" }},
		{pb.Code_BAD_REQUEST, func(r *request) { r.BatchSize = 0 }},
		{pb.Code_BAD_REQUEST, func(r *request) { r.AttemptId = new(strings.Repeat("a", 256)) }},
		{pb.Code_BAD_REQUEST, func(r *request) { r.MessageQueue.Topic.ResourceNamespace = strings.Repeat("a", 256) }},
		{pb.Code_ILLEGAL_INVISIBLE_TIME, func(r *request) { r.InvisibleDuration = nil }},
		{pb.Code_ILLEGAL_INVISIBLE_TIME, func(r *request) { r.InvisibleDuration = durationpb.New(0) }},
		{pb.Code_ILLEGAL_INVISIBLE_TIME, func(r *request) { r.InvisibleDuration = &durationpb.Duration{Seconds: 1 << 62} }},
		{pb.Code_ILLEGAL_POLLING_TIME, func(r *request) { r.LongPollingTimeout = durationpb.New(-time.Second) }},
		{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(r *request) {
			r.FilterExpression = &pb.FilterExpression{Type: pb.FilterType_SQL, Expression: "a >"}
		}},
		{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(r *request) { r.FilterExpression = &pb.FilterExpression{Type: 9} }},
		{pb.Code_PAYLOAD_TOO_LARGE, func(r *request) { r.FilterExpression = &pb.FilterExpression{Expression: strings.Repeat("a", 1<<20)} }},
	} {
		_, err := c.ReceiveWith(t.Context(), receiving("g", row.change))
		requireRefusal(t, row.want, err)
	}
	require.Zero(t, n.group("g").Members)
	_, err := c.ReceiveWith(t.Context(), receiving("off"))
	requireRefusal(t, pb.Code_FORBIDDEN, err)
	requireCode(t, pb.Code_TOPIC_NOT_FOUND, c.trySend(message("a", func(m *pb.Message) { m.Topic.Name = "typo" })), nil)
	expect(t, pb.Code_TOPIC_NOT_FOUND)(c.Stub.QueryRoute(c.ctx(), &pb.QueryRouteRequest{Topic: named("typo")}))
	require.EqualValues(t, 1, c.receive("g", func(r *request) { r.BatchSize = 1000 })[0].SystemProperties.GetDeliveryAttempt())
}

func TestAConsumersTypoCreatesNoTopicAndItsReceiveEndsBeforeItsDeadline(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.connect()
	route, err := c.Stub.QueryRoute(c.ctx(), &pb.QueryRouteRequest{Topic: named("T")})
	requireCode(t, pb.Code_OK, route, err)
	require.Len(t, route.MessageQueues, 4)
	require.Empty(t, c.receive("g", atOnce))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	messages, err := c.ReceiveWith(ctx, receiving("g", func(r *pb.ReceiveMessageRequest) { r.LongPollingTimeout = nil }))
	require.True(t, err == nil && messages == nil, err)
	require.Error(t, n.remoting.API(t.Context(), http.MethodGet, "/topics/T", nil, nil))
}

func (c caller) ack(group, topic string, receipts ...string) (*pb.AckMessageResponse, error) {
	request := &pb.AckMessageRequest{Group: named(group), Topic: named(topic)}
	for _, receipt := range receipts {
		request.Entries = append(request.Entries, &pb.AckMessageEntry{ReceiptHandle: receipt})
	}
	return c.Stub.AckMessage(c.ctx(), request)
}

func TestAReceiptWorksOnAnyNodeAndOnlyUnderItsOwnNames(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	c, other := nodes[0].connect(), nodes[2].connect()
	c.send(message("a"), message("b"))
	got, theirs := c.receive("g"), c.receive("h")
	a, b := got[0].SystemProperties.GetReceiptHandle(), got[1].SystemProperties.GetReceiptHandle()
	expect(t, pb.Code_INVALID_RECEIPT_HANDLE)(other.ack("h", "T", a))
	expect(t, pb.Code_INVALID_RECEIPT_HANDLE)(other.ack("g", "U", a))
	expect(t, pb.Code_BAD_REQUEST)(other.ack("g", "T"))
	expect(t, pb.Code_BAD_REQUEST)(other.ack("g", "T", slices.Repeat([]string{a}, 1025)...))
	mixed, err := other.ack("g", "T", theirs[1].SystemProperties.GetReceiptHandle(), a, a)
	requireCode(t, pb.Code_MULTIPLE_RESULTS, mixed, err)
	for i, want := range []pb.Code{pb.Code_INVALID_RECEIPT_HANDLE, pb.Code_OK, pb.Code_OK} {
		requireCode(t, want, mixed.Entries[i], nil)
	}

	change := &pb.ChangeInvisibleDurationRequest{Group: named("g"), Topic: named("T"), ReceiptHandle: b, InvisibleDuration: durationpb.New(13 * time.Hour)}
	refused, err := other.Stub.ChangeInvisibleDuration(other.ctx(), change)
	requireCode(t, pb.Code_ILLEGAL_INVISIBLE_TIME, refused, err)
	require.Equal(t, b, refused.ReceiptHandle)
	change.InvisibleDuration, change.Suspend = durationpb.New(0), new(true)
	expect(t, pb.Code_UNSUPPORTED)(other.Stub.ChangeInvisibleDuration(other.ctx(), change))
	change.Suspend = nil
	expect(t, pb.Code_OK)(other.Stub.ChangeInvisibleDuration(other.ctx(), change))
	again := c.receive("g")
	require.Equal(t, []any{[]string{"b"}, int32(2)}, []any{bodies(again), again[0].SystemProperties.GetDeliveryAttempt()})
	expect(t, pb.Code_INVALID_RECEIPT_HANDLE)(other.ack("g", "T", b))

	for range 2 {
		expect(t, pb.Code_OK)(other.Stub.ForwardMessageToDeadLetterQueue(other.ctx(), &pb.ForwardMessageToDeadLetterQueueRequest{
			Group: named("g"), Topic: named("T"), ReceiptHandle: again[0].SystemProperties.GetReceiptHandle(), DeliveryAttempt: 2,
		}))
	}
	letters := c.receive("reader", func(r *pb.ReceiveMessageRequest) { r.MessageQueue.Topic.Name = "%DLQ%g" })
	require.Equal(t, []string{"b"}, bodies(letters))
	require.Equal(t, []string{"T", "id of b"}, []string{letters[0].SystemProperties.DeadLetterQueue.Topic, letters[0].SystemProperties.DeadLetterQueue.MessageId})
	require.Zero(t, nodes[0].group("g").Lag)
	require.EqualValues(t, 2, nodes[0].group("h").Lag)
}

func TestAPushConsumerThatLeavesFreesItsMessagesAndKeepsItsStream(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	leaving, staying := n.connect(), n.connect()
	stream, _ := leaving.open(leaving.ctx(), consuming("g", "T"))
	staying.send(message("a"))
	require.Len(t, leaving.receive("g", pushed), 1)
	expect(t, pb.Code_OK)(leaving.Stub.Heartbeat(leaving.ctx(), &pb.HeartbeatRequest{Group: named("g"), ClientType: pb.ClientType_PUSH_CONSUMER}))
	require.Empty(t, staying.receive("g", pushed, atOnce))
	require.Equal(t, 2, n.group("g").Members)

	expect(t, pb.Code_OK)(leaving.Stub.NotifyClientTermination(leaving.ctx(), &pb.NotifyClientTerminationRequest{Group: named("g")}))
	require.Equal(t, []string{"a"}, bodies(staying.receive("g", pushed)))
	require.NoError(t, stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: consuming("g", "T")}}))
	expect(t, pb.Code_OK)(stream.Recv())
	members := n.group("g").MemberList
	require.Len(t, members, 1)
	require.Equal(t, []string{staying.ID, "GO", "gRPC"}, []string{members[0].Client, members[0].Language, members[0].Protocol})

	staying.Close()
	eventually(t, func() bool { return n.group("g").Members == 0 })
}

// speaking returns the context of a client in a language.
func (c caller) speaking(language string) context.Context {
	return metadata.AppendToOutgoingContext(c.t.Context(), "x-mq-client-id", language+" client", "x-mq-language", language)
}

func TestEachLanguageGetsTheRetryPolicyInTheFormThatItReads(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.createGroup("g", api.GroupSettings{FIFO: new(true), MaxRetries: new(int32(4)), RetryBackoff: &api.Backoff{Initial: "500ms", Max: "4s", Multiplier: 2}})
	c := n.connect()
	settingsOf := func(language, group string) *pb.Settings {
		_, answer := c.open(c.speaking(language), consuming(group, "T"))
		requireCode(t, pb.Code_OK, answer, nil)
		return answer.GetSettings()
	}
	delays := func(settings *pb.Settings) (all []float64) {
		for _, delay := range settings.BackoffPolicy.GetCustomizedBackoff().Next {
			all = append(all, delay.AsDuration().Seconds())
		}
		return all
	}
	java := settingsOf("JAVA", "g")
	require.Equal(t, []any{true, int32(5), []float64{0.5, 1, 2, 4}}, []any{java.GetSubscription().GetFifo(), java.BackoffPolicy.MaxAttempts, delays(java)})
	require.Equal(t, []float64{1, 1, 2, 4}, delays(settingsOf("PYTHON", "g")))
	node := settingsOf("HTTP", "g").BackoffPolicy.GetExponentialBackoff()
	require.Equal(t, []any{int64(500), int64(4000), float32(2)}, []any{node.Initial.Seconds, node.Max.Seconds, node.Multiplier})
	plain := settingsOf("GO", "new")
	require.Equal(t, []any{false, int32(17), []float64{1, 5, 10}}, []any{plain.GetSubscription().GetFifo(), plain.BackoffPolicy.MaxAttempts, delays(plain)[:3]})

	for group, want := range map[string][]int32{"g": {0, 1, 2, 3}, "new": {-1}} {
		answer, err := c.Stub.QueryAssignment(c.ctx(), &pb.QueryAssignmentRequest{Group: named(group), Topic: named("T")})
		requireCode(t, pb.Code_OK, answer, err)
		var queues []int32
		for _, assignment := range answer.Assignments {
			queues = append(queues, assignment.MessageQueue.Id)
		}
		require.Equal(t, want, queues)
	}
}

func TestRefusedSettingsEndTheStreamWithAStatusAndAnError(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	lite, badFilter := consuming("g", "T"), consuming("g", "T")
	lite.ClientType = new(pb.ClientType_LITE_PUSH_CONSUMER)
	badFilter.GetSubscription().Subscriptions[0].Expression = &pb.FilterExpression{Type: pb.FilterType_SQL, Expression: "("}
	for want, settings := range map[pb.Code]*pb.Settings{
		pb.Code_UNSUPPORTED: lite, pb.Code_ILLEGAL_FILTER_EXPRESSION: badFilter, pb.Code_UNRECOGNIZED_CLIENT_TYPE: {},
		pb.Code_ILLEGAL_CONSUMER_GROUP: consuming("a b", "T"), pb.Code_ILLEGAL_TOPIC: producing(""),
	} {
		stream, answer := c.open(c.ctx(), settings)
		requireCode(t, want, answer, nil)
		require.Nil(t, answer.Command)
		_, err := stream.Recv()
		require.ErrorContains(t, err, want.String())
	}
}

func TestAMessageThatNodeJSCannotTakeBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.connect()
	c.send(message(strings.Repeat("a", 4<<20)))
	stream, err := c.Stub.ReceiveMessage(c.speaking("HTTP"), receiving("g"))
	require.NoError(t, err)
	expect(t, pb.Code_OK)(stream.Recv())
	require.EqualValues(t, 1, n.group("g").DeadLetters)
}
