package grpc_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/tools/client"
)

func compress[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) W, plain []byte) []byte {
	var packed bytes.Buffer
	w := newWriter(&packed)
	_, err := w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func gzipped(t *testing.T, plain []byte) func(*pb.Message) {
	return func(m *pb.Message) {
		m.Body, m.SystemProperties.BodyEncoding = compress(t, gzip.NewWriter, plain), pb.Encoding_GZIP
	}
}

func property(name, value string) func(*pb.Message) {
	return func(m *pb.Message) { m.UserProperties = map[string]string{name: value} }
}

func TestAnIllegalSendGetsItsOwnStatusAndChangesNothing(t *testing.T) {
	t.Parallel()
	const limit = 100 << 10
	n := startNode(t, func(s *config.Settings) { s.MaxMessageBytes = limit })
	c := n.connect()
	type props = pb.SystemProperties
	for _, row := range []struct {
		want   pb.Code
		cause  string
		change func(*pb.Message)
	}{
		{pb.Code_ILLEGAL_TOPIC, "use only letters", func(m *pb.Message) { m.Topic.Name = "a b" }},
		{pb.Code_ILLEGAL_TOPIC, "has 0", func(m *pb.Message) { m.Topic = nil }},
		{pb.Code_MESSAGE_BODY_EMPTY, "is empty", func(m *pb.Message) { m.Body = nil }},
		{pb.Code_MESSAGE_BODY_TOO_LARGE, "max-message-size", func(m *pb.Message) { m.Body = make([]byte, limit+1) }},
		{pb.Code_MESSAGE_BODY_TOO_LARGE, "max-message-size", func(m *pb.Message) { m.Body = make([]byte, 20<<20) }},
		{pb.Code_MESSAGE_BODY_TOO_LARGE, "uncompressed", gzipped(t, make([]byte, 20<<20))},
		{pb.Code_MESSAGE_CORRUPTED, "cannot be read", system(func(s *props) { s.BodyEncoding = pb.Encoding_GZIP })},
		{pb.Code_MESSAGE_CORRUPTED, "MD5", system(func(s *props) { s.BodyDigest = &pb.Digest{Type: pb.DigestType_MD5, Checksum: "00"} })},
		{pb.Code_UNSUPPORTED, "encoding", system(func(s *props) { s.BodyEncoding = 9 })},
		{pb.Code_ILLEGAL_MESSAGE_ID, "message id", func(m *pb.Message) { m.SystemProperties = nil }},
		{pb.Code_ILLEGAL_MESSAGE_ID, "has 256", system(func(s *props) { s.MessageId = strings.Repeat("i", 256) })},
		{pb.Code_ILLEGAL_MESSAGE_TAG, "holds a |", system(func(s *props) { s.Tag = new("a|b") })},
		{pb.Code_ILLEGAL_MESSAGE_TAG, "U+0001", system(func(s *props) { s.Tag = new("a\x02DELAY\x013") })},
		{pb.Code_ILLEGAL_MESSAGE_KEY, "blank", system(func(s *props) { s.Keys = []string{"a", " "} })},
		{pb.Code_ILLEGAL_MESSAGE_GROUP, "has 256", system(func(s *props) { s.MessageGroup = new(strings.Repeat("g", 256)) })},
		{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "kept for the broker", property("DELAY", "3")},
		{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "is empty", property("", "")},
		{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "U+0001", property("a", "\x02")},
		{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "30000", property("a", strings.Repeat("v", 30_000))},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "message group", system(func(s *props) { s.MessageType = pb.MessageType_FIFO })},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "delivery time", system(func(s *props) { s.MessageType = pb.MessageType_DELAY })},
		{pb.Code_ILLEGAL_DELIVERY_TIME, "check its unit", system(func(s *props) { s.DeliveryTimestamp = &timestamppb.Timestamp{Seconds: time.Now().UnixMilli()} })},
		{pb.Code_UNSUPPORTED, "lite topics", system(func(s *props) { s.LiteTopic = new("a") })},
		{pb.Code_UNSUPPORTED, "priorities", system(func(s *props) { s.Priority = new(int32(0)) })},
		{pb.Code_UNSUPPORTED, "unknown", system(func(s *props) { s.MessageType = 99 })},
		{pb.Code_PAYLOAD_TOO_LARGE, "fields", system(func(s *props) { s.Keys = make([]string, 100_000) })},
	} {
		for _, messages := range [][]*pb.Message{{message("a", row.change)}, {message("a", row.change), message("b")}} {
			answer := c.trySend(messages...)
			requireCode(t, row.want, answer, nil)
			require.Contains(t, answer.Status.Message, row.cause)
		}
	}
	for _, messages := range [][]*pb.Message{
		nil, slices.Repeat([]*pb.Message{message("a")}, 1025),
		{message("a"), message("b", func(m *pb.Message) { m.Topic.Name = "U" })},
		{message("a"), message("b", system(func(s *props) { s.MessageGroup = new("g") }))},
		{message("a"), message("b", system(func(s *props) { s.MessageType = pb.MessageType_TRANSACTION }))},
	} {
		requireCode(t, pb.Code_BAD_REQUEST, c.trySend(messages...), nil)
	}
	_, err := n.remoting.ReadQueues(t.Context(), "T")
	require.ErrorIs(t, err, client.ErrNoTopic)

	c.send(message("a", func(m *pb.Message) { m.Body = make([]byte, limit) }, property("a", strings.Repeat("v", 29_900))))
	for _, sum := range []string{"E8B7BE43", "e8b7be43", "3904355907"} {
		c.send(message("a", system(func(s *props) { s.BodyDigest = &pb.Digest{Type: pb.DigestType_CRC32, Checksum: sum} })))
	}
}

func TestARemotingConsumerGetsAllOfAMessage(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	born := time.UnixMilli(1_700_000_000_123)
	n.connect().send(message("a", gzipped(t, []byte("plain")), property("size", "L"), system(func(s *pb.SystemProperties) {
		s.Tag, s.Keys, s.MessageGroup, s.BornTimestamp = new("paid"), []string{"k1", "k2"}, new("order-1"), timestamppb.New(born)
	})))
	var got []client.Message
	require.NoError(t, n.remoting.Consume(t.Context(), client.Subscription{Topic: "T", From: client.FromStart}, func(m client.Message) error {
		got = append(got, m)
		return nil
	}))
	require.Len(t, got, 1)
	m := got[0].Message()
	require.Equal(t, []any{"plain", int32(0), born.UnixMilli()}, []any{string(m.Body), m.SysFlag, m.BornTime})
	for name, want := range map[string]string{"TAGS": "paid", "KEYS": "k1 k2", "UNIQ_KEY": "id of a", "__SHARDINGKEY": "order-1", "size": "L"} {
		require.Equal(t, want, m.Properties.Get(name))
	}
}

func TestARemotingProducersMessagesArriveInflatedOrBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *config.Settings) { s.MaxMessageBytes, s.Topics = 1<<20, []config.Topic{{Name: "T", Queues: 1}} })
	queues, err := n.remoting.WriteQueues(t.Context(), "T")
	require.NoError(t, err)
	send := func(sysFlag int32, properties record.Properties, body []byte) {
		request := client.NewRequest(protocol.SendMessage, "topic", "T", "queueId", 0, "sysFlag", sysFlag, "bornTimestamp", int64(1)<<62, "properties", properties)
		request.Body = body
		_, err := n.remoting.Call(t.Context(), queues[0].Address, request)
		require.NoError(t, err)
	}
	send(record.FlagCompressed, "", compress(t, zlib.NewWriter, make([]byte, 2<<20)))
	send(record.FlagCompressed|record.CompressedZstd, "", []byte("no zstd"))
	send(record.FlagCompressed, record.Properties("").With("TAGS", "paid").With("KEYS", "k1 k2").With("size", "L").With("WAIT", "true"), compress(t, zlib.NewWriter, []byte("plain")))
	send(0, record.Properties("").With("DELAY", "1"), []byte("delayed"))

	c := n.connect()
	got := c.receive("g")
	for len(got) < 2 {
		got = append(got, c.receive("g")...)
	}
	require.Equal(t, []string{"plain", "delayed"}, bodies(got))
	first := got[0].SystemProperties
	require.Equal(t, []any{"paid", []string{"k1", "k2"}, map[string]string{"size": "L"}}, []any{first.GetTag(), first.Keys, got[0].UserProperties})
	require.Equal(t, []any{pb.Encoding_IDENTITY, "AC7938D40CFC2307E2BF325D28E7884E"}, []any{first.BodyEncoding, first.BodyDigest.Checksum})
	require.True(t, first.BornTimestamp.IsValid() && first.MessageId != "")
	require.Equal(t, pb.MessageType_DELAY, got[1].SystemProperties.MessageType)
	var dead api.DeadLetters
	n.api(http.MethodGet, "/consumer-groups/g/dead-letters", nil, &dead)
	require.Len(t, dead.Messages, 2)
	require.Contains(t, dead.Messages[0].Reason, "inflates to over")
	require.Contains(t, dead.Messages[1].Reason, "cannot be read")
}

func TestMessagesThatAreSentTogetherKeepTheirOrderAndARepeatIsStoredOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *config.Settings) { s.Groups = 3 })
	n.api(http.MethodPost, "/topics/T", api.TopicSettings{DedupWindow: new("1m")}, nil)
	c := n.connect()
	for range 5 {
		answer := c.trySend(message("a"), message("b"), message("c"))
		requireCode(t, pb.Code_OK, answer, nil)
		require.Equal(t, []any{"id of c", int64(2)}, []any{answer.Entries[2].MessageId, answer.Entries[2].Offset})
		c.send(message("a"))
	}
	require.Equal(t, []string{"a", "b", "c"}, bodies(c.receive("g")))
	require.Empty(t, c.receive("g", atOnce))
}

func TestAnyNodeRecallsADelayedMessage(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	first, other := nodes[0].connect(), nodes[1].connect()
	for i := range 6 {
		sent := first.send(message(fmt.Sprint(i), system(func(s *pb.SystemProperties) { s.DeliveryTimestamp = timestamppb.New(time.Now().Add(time.Hour)) })))
		request := &pb.RecallMessageRequest{Topic: named("T"), RecallHandle: sent.RecallHandle}
		answer, err := other.Stub.RecallMessage(other.ctx(), request)
		requireCode(t, pb.Code_OK, answer, err)
		require.Equal(t, sent.MessageId, answer.MessageId)
		expect(t, pb.Code_BAD_REQUEST)(other.Stub.RecallMessage(other.ctx(), request))
	}
}

func half(s *pb.SystemProperties) { s.MessageType = pb.MessageType_TRANSACTION }

func (c caller) decide(topic, message, transaction string, resolution pb.TransactionResolution) (answer, error) {
	return c.Stub.EndTransaction(c.ctx(), &pb.EndTransactionRequest{Topic: named(topic), MessageId: message, TransactionId: transaction, Resolution: resolution})
}

func TestTheFirstVerdictStandsAndMayBeRepeated(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	c, other := nodes[0].connect(), nodes[1].connect()
	const commit, rollback = pb.TransactionResolution_COMMIT, pb.TransactionResolution_ROLLBACK
	for _, verdicts := range [][2]pb.TransactionResolution{{rollback, commit}, {commit, rollback}} {
		sent := c.send(message(verdicts[0].String(), system(half)))
		expect(t, pb.Code_INVALID_TRANSACTION_ID)(other.decide("U", sent.MessageId, sent.TransactionId, verdicts[1]))
		expect(t, pb.Code_INVALID_TRANSACTION_ID)(other.decide("T", "another", sent.TransactionId, verdicts[1]))
		expect(t, pb.Code_BAD_REQUEST)(other.decide("T", sent.MessageId, sent.TransactionId, 9))
		expect(t, pb.Code_OK)(other.decide("T", sent.MessageId, sent.TransactionId, pb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED))
		require.Empty(t, c.receive("g", atOnce))
		expect(t, pb.Code_OK)(other.decide("T", sent.MessageId, sent.TransactionId, verdicts[0]))
		expect(t, pb.Code_OK)(c.decide("T", sent.MessageId, sent.TransactionId, verdicts[0]))
		expect(t, pb.Code_INVALID_TRANSACTION_ID)(c.decide("T", sent.MessageId, sent.TransactionId, verdicts[1]))
	}
	got := c.receive("g")
	require.Equal(t, []string{"COMMIT"}, bodies(got))
	require.Equal(t, pb.MessageType_TRANSACTION, got[0].SystemProperties.MessageType)
}

func TestACheckWaitsForAProducerWithAStreamOnAnyNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(s *config.Settings) {
		s.Transactions.Timeout, s.Transactions.CheckInterval, s.Transactions.MaxChecks = time.Hour, time.Second, 1
	})
	streamless := nodes[0].connect()
	sent := streamless.send(message("a", system(half), system(func(s *pb.SystemProperties) {
		s.OrphanedTransactionRecoveryDuration = durationpb.New(time.Millisecond)
	})))
	// The one check that it may have would be spent by now, if one that reaches nobody counted.
	require.Empty(t, streamless.receive("g", func(r *pb.ReceiveMessageRequest) { r.LongPollingTimeout = durationpb.New(3 * time.Second) }))

	c := nodes[2].connect()
	stream, _ := c.open(c.ctx(), producing("T"))
	command, err := stream.Recv()
	require.NoError(t, err)
	check := command.GetRecoverOrphanedTransactionCommand()
	require.Equal(t, []string{sent.TransactionId, "a"}, []string{check.TransactionId, string(check.Message.Body)})
	require.NotEmpty(t, check.Message.SystemProperties.BodyDigest.Checksum)
}

func TestAProducerThatMovesIsStillAskedAboutItsTransactions(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(s *config.Settings) {
		s.Transactions.Timeout, s.Transactions.CheckInterval = time.Second, time.Second
	})
	before, after := nodes[0].connect(), nodes[1].connect()
	after.ID = before.ID
	sent := before.send(message("a", system(half)))
	require.NoError(t, nodes[0].Stop())
	require.Empty(t, after.receive("g", atOnce)) // which brings its node up to date
	stream, _ := after.open(after.ctx(), &pb.Settings{PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{}}})
	command, err := stream.Recv()
	require.NoError(t, err)
	require.Equal(t, sent.TransactionId, command.GetRecoverOrphanedTransactionCommand().GetTransactionId())
}
