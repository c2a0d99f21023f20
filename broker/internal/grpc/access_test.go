package grpc_test

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/tools/client"
)

const secret = "the secret of a test's cluster"

func as(user, password string) func(*client.Options) {
	return func(o *client.Options) { o.User, o.Password = user, password }
}

func (n *node) dial(options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+n.GRPC, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

// invoke calls any method, and returns the code of its first answer, or of its error.
func invoke(t *testing.T, ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, request proto.Message) string {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+string(method.Parent().FullName())+"/"+string(method.Name()))
	require.NoError(t, err)
	_, _ = stream.SendMsg(request), stream.CloseSend() // a refusal may come first
	response := blank(t, method.Output())
	if err := stream.RecvMsg(response); err != nil {
		code, _, _ := strings.Cut(status.Convert(err).Message(), ":")
		require.NotEqual(t, codes.Unimplemented, status.Code(err), method.Name())
		return code
	}
	return response.(answer).GetStatus().GetCode().String()
}

func blank(t *testing.T, message protoreflect.MessageDescriptor) proto.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(message.FullName())
	require.NoError(t, err)
	return messageType.New().Interface()
}

// The methods come from the schema, so one that is added there is tried too.
func TestEveryMethodRefusesAStrangerAndAUserWithoutRights(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *config.Settings) { s.ACL, s.Secret = true, secret })
	n.api(http.MethodPost, "/users/other", api.User{Password: "another password"}, nil)
	admin := n.connect(as(protocol.ClusterUser, secret))
	admin.send(message("a"))
	sent, receipt := admin.send(message("b", system(half))), admin.receive("g")[0].SystemProperties.GetReceiptHandle()
	group, topic := named("g"), named("T")
	requests := map[protoreflect.Name]proto.Message{
		"QueryAssignment":                 &pb.QueryAssignmentRequest{Group: group, Topic: topic},
		"Telemetry":                       &pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: consuming("g", "T")}},
		"Heartbeat":                       &pb.HeartbeatRequest{Group: group, ClientType: pb.ClientType_PUSH_CONSUMER},
		"NotifyClientTermination":         &pb.NotifyClientTerminationRequest{Group: group},
		"SendMessage":                     &pb.SendMessageRequest{Messages: []*pb.Message{message("c")}},
		"EndTransaction":                  &pb.EndTransactionRequest{Topic: topic, MessageId: sent.MessageId, TransactionId: sent.TransactionId, Resolution: pb.TransactionResolution_COMMIT},
		"RecallMessage":                   &pb.RecallMessageRequest{Topic: topic},
		"ReceiveMessage":                  receiving("g"),
		"AckMessage":                      &pb.AckMessageRequest{Group: group, Topic: topic, Entries: []*pb.AckMessageEntry{{ReceiptHandle: receipt}}},
		"ChangeInvisibleDuration":         &pb.ChangeInvisibleDurationRequest{Group: group, Topic: topic, ReceiptHandle: receipt, InvisibleDuration: durationpb.New(0)},
		"ForwardMessageToDeadLetterQueue": &pb.ForwardMessageToDeadLetterQueueRequest{Group: group, Topic: topic, ReceiptHandle: receipt},
	}
	conn, other := n.dial(), n.connect(as("other", "another password"))
	other.ID = admin.ID
	methods := pb.File_apache_rocketmq_v2_service_proto.Services().ByName("MessagingService").Methods()
	for i := range methods.Len() {
		method := methods.Get(i)
		request, want := requests[method.Name()], "FORBIDDEN"
		if method.Name() == "QueryRoute" { // which any user may ask
			request, want = &pb.QueryRouteRequest{Topic: topic}, "OK"
		} else if request == nil {
			request, want = blank(t, method.Input()), "UNSUPPORTED"
		}
		for _, stranger := range []caller{n.connect(), n.connect(as("other", "a wrong password")), n.connect(as("nobody", ""))} {
			require.Equal(t, "UNAUTHORIZED", invoke(t, stranger.ctx(), conn, method, request), method.Name())
		}
		require.Equal(t, want, invoke(t, other.ctx(), conn, method, request), method.Name())
	}
	require.Empty(t, admin.receive("g", atOnce))
	described := n.group("g")
	require.Equal(t, []any{int64(1), int64(0), 1}, []any{described.Lag, described.DeadLetters, described.Members})
}

func TestAReceiveThatWaitsWhileAccessControlComesOnGetsNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *config.Settings) { s.Secret = secret })
	stranger, admin := n.connect(), n.connect(as(protocol.ClusterUser, secret))
	require.Empty(t, stranger.receive("g", atOnce))
	outcome := make(chan error, 1)
	go func() {
		_, err := stranger.ReceiveWith(t.Context(), receiving("g"))
		outcome <- err
	}()
	n.api(http.MethodPatch, "/config", map[string]string{"acl": "true"}, nil)
	admin.send(message("a"))
	require.Error(t, <-outcome)
	require.EqualValues(t, 1, admin.receive("g")[0].SystemProperties.GetDeliveryAttempt())
}

func TestOnePortTakesPlainAndTLSAndNeedsOnlyAClientID(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.connect().send(message("plain"))
	n.connect(func(o *client.Options) { o.TLS = &tls.Config{InsecureSkipVerify: true} }).send(message("encrypted"))
	c := n.connect()
	expect(t, pb.Code_CLIENT_ID_REQUIRED)(c.Stub.Heartbeat(t.Context(), &pb.HeartbeatRequest{}))
	expect(t, pb.Code_OK)(c.Stub.Heartbeat(c.speaking("some language"), &pb.HeartbeatRequest{}))
}
