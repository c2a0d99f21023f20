package client

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/raftmq/raftmq/internal/settings"
)

// GRPC is a producer or a simple consumer that speaks RocketMQ 5's gRPC protocol. Like the stock ones it uses
// one of its addresses at a time, but it repeats nothing. It is safe for concurrent use.
type GRPC struct {
	// Stub makes any call, given a context from Context.
	Stub    pb.MessagingServiceClient
	ID      string
	conn    *grpc.ClientConn
	options Options
}

// NewGRPC returns a client that connects on first use, to the first address that answers.
func NewGRPC(addresses []string, options Options) (*GRPC, error) {
	var state resolver.State
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address, ServerName: host})
	}
	known := manual.NewBuilderWithScheme("given")
	known.InitialState(state)
	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	conn, err := grpc.NewClient("given:///", grpc.WithResolvers(known), grpc.WithTransportCredentials(transport), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*settings.MaxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: options.Timeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: options.Timeout,
		}))
	if err != nil {
		return nil, err
	}
	return &GRPC{Stub: pb.NewMessagingServiceClient(conn), ID: "raftmq@" + uniqueKey(time.Now()), conn: conn, options: options}, nil
}

// Close fails the calls in flight.
func (c *GRPC) Close() { c.conn.Close() }

// Context adds the headers of a call, with its signature.
func (c *GRPC) Context(ctx context.Context) context.Context {
	date := time.Now().UTC().Format("20060102T150405Z")
	headers := []string{"x-mq-client-id", c.ID, "x-mq-language", "GO", "x-mq-protocol", "v2", "x-mq-client-version", "5.1.4", "x-mq-date-time", date}
	if c.options.User != "" {
		mac := hmac.New(sha1.New, []byte(c.options.Password))
		mac.Write([]byte(date))
		headers = append(headers, "authorization", fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", c.options.User, mac.Sum(nil)))
	}
	return metadata.AppendToOutgoingContext(ctx, headers...)
}

// grpcOutcome turns an answer's status into a Refusal, and a failed call into ErrNoAnswer.
func grpcOutcome(answer *pb.Status, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("%w: %s", ErrNoAnswer, status.Code(err))
	case answer.GetCode() == pb.Code_OK, answer.GetCode() == pb.Code_MESSAGE_NOT_FOUND:
		return nil
	}
	return &Refusal{Code: int(answer.GetCode()), Remark: answer.GetMessage(), Unchanged: strings.HasPrefix(answer.GetMessage(), "nothing was stored")}
}

// Send stores messages with the same properties and message group, which may be empty, and returns the first one's offset.
func (c *GRPC) Send(ctx context.Context, topic, messageGroup string, properties map[string]string, bodies ...[]byte) (int64, error) {
	request, now := &pb.SendMessageRequest{}, time.Now()
	for _, body := range bodies {
		system := &pb.SystemProperties{MessageId: uniqueKey(now), MessageType: pb.MessageType_NORMAL, BodyEncoding: pb.Encoding_IDENTITY, BornTimestamp: timestamppb.New(now)}
		if messageGroup != "" {
			system.MessageType, system.MessageGroup = pb.MessageType_FIFO, &messageGroup
		}
		request.Messages = append(request.Messages, &pb.Message{Topic: &pb.Resource{Name: topic}, UserProperties: properties, SystemProperties: system, Body: body})
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	answer, err := c.Stub.SendMessage(c.Context(ctx), request)
	if err := grpcOutcome(answer.GetStatus(), err); err != nil || len(answer.Entries) == 0 {
		return 0, cmp.Or(err, ErrNoAnswer)
	}
	return answer.Entries[0].Offset, nil
}

// Subscribe sends a simple consumer's Settings, without which RocketMQ's proxy serves no receive. They count until ctx ends.
func (c *GRPC) Subscribe(ctx context.Context, group, topic string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(c.options.Timeout, cancel).Stop()
	stream, err := c.Stub.Telemetry(c.Context(ctx))
	if err != nil {
		return grpcOutcome(nil, err)
	}
	_ = stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: &pb.Settings{ // Recv tells of a failure
		ClientType: new(pb.ClientType_SIMPLE_CONSUMER), RequestTimeout: durationpb.New(c.options.Timeout),
		PubSub: &pb.Settings_Subscription{Subscription: &pb.Subscription{
			Group: &pb.Resource{Name: group}, Subscriptions: []*pb.SubscriptionEntry{{Topic: &pb.Resource{Name: topic}, Expression: everything}},
		}},
	}}})
	answer, err := stream.Recv()
	return grpcOutcome(answer.GetStatus(), err)
}

var everything = &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "*"}

// Receive takes messages and hides them for a time, and waits for one for up to hold. RocketMQ's proxy looks only under q's broker name.
func (c *GRPC) Receive(ctx context.Context, group string, q Queue, invisible, hold time.Duration) ([]*pb.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, hold+c.options.Timeout)
	defer cancel()
	return c.ReceiveWith(ctx, &pb.ReceiveMessageRequest{
		Group: &pb.Resource{Name: group}, MessageQueue: &pb.MessageQueue{Topic: &pb.Resource{Name: q.Topic}, Id: -1, Broker: &pb.Broker{Name: q.Broker}},
		FilterExpression: everything, BatchSize: pullBatch, InvisibleDuration: durationpb.New(invisible), LongPollingTimeout: durationpb.New(hold),
	})
}

// ReceiveWith is Receive for any request, and with no deadline of its own.
func (c *GRPC) ReceiveWith(ctx context.Context, request *pb.ReceiveMessageRequest) (messages []*pb.Message, _ error) {
	var outcome *pb.Status
	stream, err := c.Stub.ReceiveMessage(c.Context(ctx), request)
	for err == nil {
		var frame *pb.ReceiveMessageResponse
		if frame, err = stream.Recv(); frame.GetMessage() != nil {
			messages = append(messages, frame.GetMessage())
		}
		outcome = cmp.Or(frame.GetStatus(), outcome)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := grpcOutcome(outcome, err); err != nil {
		return nil, err
	}
	return messages, nil
}

// Acknowledge says that a received message is done with.
func (c *GRPC) Acknowledge(ctx context.Context, group string, m *pb.Message) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	answer, err := c.Stub.AckMessage(c.Context(ctx), &pb.AckMessageRequest{Group: &pb.Resource{Name: group}, Topic: m.Topic, Entries: []*pb.AckMessageEntry{
		{MessageId: m.GetSystemProperties().GetMessageId(), ReceiptHandle: m.GetSystemProperties().GetReceiptHandle()},
	}})
	return grpcOutcome(answer.GetStatus(), err)
}
