package grpc

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/metrics"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/transport"
)

// grpcLevel is the feature level that has leases, and the other commands that these clients need.
const grpcLevel = 2

// method is one RPC of the messaging service.
type method struct {
	// label is its name in metrics and logs.
	label string
	// serve reads the request and answers it. If it returns an error, it has sent nothing.
	serve func(*call) error
	// blank returns an empty answer.
	blank         func() proto.Message
	carriesBodies bool
	// polled says that push consumers repeat it.
	polled bool
	counts *metrics.Kind
}

type message[T any] interface {
	*T
	proto.Message
}

// unary is a method with one request and one answer, whose status follows from the error that serve returns.
func unary[Q, A any, Request message[Q], Answer message[A]](label string, serve func(*call, Request, Answer) error) method {
	return method{label: label, blank: blank[A, Answer], serve: func(c *call) error {
		growStack()
		request, answer := Request(new(Q)), Answer(new(A))
		if err := c.readOnly(request); err != nil {
			return err
		}
		c.answer(answer, serve(c, request, answer))
		return nil
	}}
}

// growStack makes room for a whole call at once. Each has a new goroutine, and copying its stack later, when
// it is deep, takes an eighth of a send's time.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	runtime.KeepAlive(&room)
}

func blank[A any, Answer message[A]]() proto.Message { return Answer(new(A)) }

func unsupported[A any, Answer message[A]](label, instead string) method {
	return method{label: label, blank: blank[A, Answer], serve: func(*call) error {
		return refusal(pb.Code_UNSUPPORTED, "raftmq does not serve this request; %s", instead)
	}}
}

func methods() map[string]method {
	const receiveInstead = "use a simple or a push consumer, or a Remoting client for offsets"
	send := unary("grpc_send_message", sendMessage)
	send.carriesBodies = true
	return map[string]method{
		"QueryRoute":                      unary("grpc_query_route", queryRoute),
		"QueryAssignment":                 unary("grpc_query_assignment", queryAssignment),
		"Telemetry":                       {label: "grpc_telemetry", serve: telemetry, blank: blank[pb.TelemetryCommand]},
		"Heartbeat":                       unary("grpc_heartbeat", heartbeat),
		"NotifyClientTermination":         unary("grpc_notify_client_termination", terminate),
		"SendMessage":                     send,
		"EndTransaction":                  unary("grpc_end_transaction", endTransaction),
		"RecallMessage":                   unary("grpc_recall_message", recallMessage),
		"ReceiveMessage":                  {label: "grpc_receive_message", serve: receiveMessage, polled: true, blank: blank[pb.ReceiveMessageResponse]},
		"AckMessage":                      unary("grpc_ack_message", ackMessage),
		"ChangeInvisibleDuration":         unary("grpc_change_invisible_duration", changeInvisibleDuration),
		"ForwardMessageToDeadLetterQueue": unary("grpc_forward_message_to_dead_letter_queue", forwardToDeadLetters),
		"SyncLiteSubscription":            unsupported[pb.SyncLiteSubscriptionResponse]("grpc_unsupported", noLiteTopics),
		"PullMessage":                     unsupported[pb.PullMessageResponse]("grpc_unsupported", receiveInstead),
		"UpdateOffset":                    unsupported[pb.UpdateOffsetResponse]("grpc_unsupported", receiveInstead),
		"GetOffset":                       unsupported[pb.GetOffsetResponse]("grpc_unsupported", receiveInstead),
		"QueryOffset":                     unsupported[pb.QueryOffsetResponse]("grpc_unsupported", receiveInstead),
	}
}

// messagingService declares every method as a stream, so that its handler decides when the request is read.
func (s *Server) messagingService() *grpc.ServiceDesc {
	description := &grpc.ServiceDesc{ServiceName: pb.MessagingService_ServiceDesc.ServiceName}
	for name, m := range methods() {
		m.counts = s.services.Requests.Kind(m.label)
		description.Streams = append(description.Streams, grpc.StreamDesc{
			StreamName: name, ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error { return s.handle(&m, stream) },
		})
	}
	return description
}

// call is one RPC being served.
type call struct {
	service.Call
	server    *Server
	method    *method
	stream    grpc.ServerStream
	ctx       context.Context
	conn      *connection
	client    *client
	signature *signature
	// smallBytes is what it counts as, and release frees the memory of a large request.
	smallBytes int64
	release    func()
	// drained says that the client can send no more, and unhurried that it does not repeat a refused call by itself.
	drained, unhurried bool
}

func (s *Server) handle(m *method, stream grpc.ServerStream) (err error) {
	c := &call{server: s, method: m, stream: stream, ctx: stream.Context()}
	if c.conn, err = s.connectionOf(c.ctx); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.services.Logger.Error("a request panicked", "request", m.label, "panic", cause, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the request failed; the node's log says why")
		}
		c.releaseRequest()
		_ = c.count(0) // only a rise is refused
		m.counts.Finished(c.Arrived, c.Held)
	}()
	if err = c.identify(); err == nil {
		err = m.serve(c)
	}
	if err == nil {
		return nil
	}
	return c.refuse(err)
}

// identify goes by the headers alone, so that nothing is read from a stranger.
func (c *call) identify() error {
	c.signature = parseSignature(header(c.ctx, "authorization"), header(c.ctx, "x-mq-date-time"), time.Now())
	id := header(c.ctx, "x-mq-client-id")
	known := c.conn.client(id, c.signature.user)
	if c.client = known; known == nil {
		c.client = c.conn.stranger
	}
	if err := c.begin(); err != nil {
		return err
	}
	switch {
	case c.Level() < grpcLevel:
		return fmt.Errorf("gRPC clients cannot be served: %w", fsm.ErrLevelTooLow)
	case known == nil:
		if err := core.CheckClientID(id); err != nil {
			return refusal(pb.Code_CLIENT_ID_REQUIRED, "header x-mq-client-id: %w", err)
		}
		joined, err := c.conn.join(c.ctx, id, c.signature.user)
		if err != nil {
			return err
		}
		c.client = joined
		if err := c.begin(); err != nil {
			return err
		}
	}
	return c.count(1)
}

// begin starts a request of the call's client, who must have proved a name.
func (c *call) begin() error {
	c.Call = c.client.session.NewCall(c.method.label, c.signature)
	c.EndWith(c.ctx)
	if c.server.config.RequireTLS && !transport.IsTLS(c.conn.Conn) {
		return c.Deny(core.Forbidden.Errorf("this node takes only TLS; turn it on in the client"))
	}
	if err := c.Begin(service.Reads); err != nil {
		c.conn.Close() // which moves the client to another node
		return err
	}
	err := c.Authenticate()
	if err != nil && c.signature.stale {
		return fmt.Errorf("%w, or the client's clock is: it signed the date %.40q, and must be within a day of now", err, c.signature.date)
	}
	return err
}

// answer sends an answer with the status of err. A client that has left gets none.
func (c *call) answer(answer proto.Message, err error) {
	setStatus(answer, c.noteStatus(err))
	keeps := proto.Size(answer)
	if !c.drained {
		keeps += streamWindow
	}
	_ = c.conn.send(c.stream, answer, keeps)
}

func (c *call) noteStatus(err error) *pb.Status {
	status := statusOf(err)
	if err != nil {
		c.method.counts.Refused(int(status.Code))
	}
	return status
}

// errStopping ends a stream without a status, so that its client opens another.
var errStopping = errors.New("the node is stopping")

// refuse answers a call whose request was not read, or ends its stream.
func (c *call) refuse(err error) error {
	if errors.Is(err, errStopping) {
		return status.Error(codes.Unavailable, err.Error())
	}
	if c.method.polled && !c.unhurried && core.KindOf(err) != core.Unavailable {
		c.pause()
	}
	answer := c.method.blank()
	switch answer.(type) {
	case *pb.ChangeInvisibleDurationResponse: // clients would replace their receipt with the answer's empty one
		return transportError(c.noteStatus(err))
	case *pb.TelemetryCommand: // some clients heed only the status, and others only the error
		c.answer(answer, err)
		return transportError(statusOf(err))
	}
	c.answer(answer, err)
	return nil
}

// pause holds a refusal back, since a push consumer may ask again after 20 ms.
func (c *call) pause() {
	const refusalPause, maxPaused = 500 * time.Millisecond, 512
	defer c.server.paused.Add(-1)
	if c.server.paused.Add(1) <= maxPaused {
		_ = loop.Sleep(c.ctx, refusalPause)
	}
}

var transportCodes = map[pb.Code]codes.Code{
	pb.Code_UNAUTHORIZED: codes.Unauthenticated, pb.Code_FORBIDDEN: codes.PermissionDenied,
	pb.Code_TOO_MANY_REQUESTS: codes.ResourceExhausted, pb.Code_INTERNAL_SERVER_ERROR: codes.Unavailable,
}

func transportError(refused *pb.Status) error {
	code, known := transportCodes[refused.Code]
	if !known {
		code = codes.InvalidArgument
	}
	return status.Errorf(code, "%s: %s", refused.Code, refused.Message)
}
