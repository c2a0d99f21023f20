package grpc

import (
	"crypto/hmac"
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/internal/record"
)

func TestEveryKindOfFailureHasACode(t *testing.T) {
	for kind := core.Failed; kind <= core.Conflict; kind++ {
		require.Contains(t, statusCodes, kind)
	}
}

func TestNoRequestContainsItsOwnType(t *testing.T) {
	var visit func(message protoreflect.MessageDescriptor, above []protoreflect.FullName)
	visit = func(message protoreflect.MessageDescriptor, above []protoreflect.FullName) {
		require.NotContains(t, above, message.FullName())
		for i := range message.Fields().Len() {
			if inner := message.Fields().Get(i).Message(); inner != nil {
				visit(inner, append(above, message.FullName()))
			}
		}
	}
	served := pb.File_apache_rocketmq_v2_service_proto.Services().ByName("MessagingService").Methods()
	for i := range served.Len() {
		visit(served.Get(i).Input(), nil)
	}
}

func TestTheAddressesInARoute(t *testing.T) {
	up := func(addresses ...string) (members []route.Member) {
		for _, address := range addresses {
			members = append(members, route.Member{Address: address, Alive: true})
		}
		return members
	}
	three := up("10.0.0.1:1", "10.0.0.2:1", "10.0.0.3:1")
	down, draining := slices.Clone(three), slices.Clone(three)
	down[1].Alive, draining[1].Draining = false, true
	for _, row := range []struct {
		name, asked string
		members     []route.Member
		takesOne    bool
		want        string
	}{
		{"one member's address gives all", "10.0.0.2", three, false, "10.0.0.1 10.0.0.2 10.0.0.3"},
		{"one that is down stays", "10.0.0.1", down, false, "10.0.0.1 10.0.0.2 10.0.0.3"},
		{"one that drains goes", "10.0.0.2", draining, false, "10.0.0.1 10.0.0.3"},
		{"unless it is the only one", "10.0.0.2", draining[1:2], false, "10.0.0.2"},
		{"a name is repeated", "mq.internal", three, false, "mq.internal"},
		{"so is a balancer", "10.0.0.9", three, true, "10.0.0.9"},
		{"and mapped ports", "10.0.0.1 10.0.0.9", three, false, "10.0.0.1 10.0.0.9"},
		{"members with names cannot be listed", "10.0.0.1", up("10.0.0.1:1", "n2:1"), false, "10.0.0.1"},
		{"members behind one address", "10.0.0.9", up("10.0.0.9:1", "10.0.0.9:1"), false, "10.0.0.9"},
		{"localhost is a member's address", "localhost", up("127.0.0.1:1", "127.0.0.2:1"), false, "127.0.0.1 127.0.0.2"},
		{"IPv6", "::1", up("[::1]:1", "[::2]:1"), false, "::1 ::2"},
		{"a client that takes one", "10.0.0.1", three, true, "10.0.0.2"},
		{"gets a live one", "10.0.0.1", down, true, "10.0.0.3"},
	} {
		asked := &pb.Endpoints{}
		for host := range strings.FieldsSeq(row.asked) {
			asked.Addresses = append(asked.Addresses, &pb.Address{Host: host, Port: 1})
		}
		var hosts []string
		for _, address := range chooseEndpoints(asked, row.members, row.takesOne, 1).Addresses {
			hosts = append(hosts, address.Host)
		}
		require.Equal(t, row.want, strings.Join(hosts, " "), row.name)
	}
}

func signed(user, date string) string {
	mac := hmac.New(sha1.New, []byte("password"))
	mac.Write([]byte(date))
	return fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%x", user, mac.Sum(nil))
}

func TestASignatureMustBeOfADateWithinADay(t *testing.T) {
	now := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	for date, valid := range map[string]bool{
		"20260102T140000Z": true, "20260101T120000Z": true, "2026-01-02T08:00:00.123456+08:00": true,
		"20251231T235900Z": false, "": false, "shop0orders, as a Remoting request signs it": false,
	} {
		s := parseSignature(signed("shop/region/service", date), date, now)
		require.Equal(t, []any{"shop", valid, false}, []any{s.UserName(), s.Proves("password"), s.Proves("another")}, date)
	}
}

func FuzzSignature(f *testing.F) {
	f.Add(signed("shop", "20260102T140000Z"), "20260102T140000Z")
	f.Fuzz(func(t *testing.T, authorization, date string) {
		require.False(t, parseSignature(authorization, date, time.Now()).Proves("a password that it cannot know"))
	})
}

func FuzzReceipt(f *testing.F) {
	f.Add(seal(&receipt{attempt: 3}, "g", "T"))
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parseReceipt(text, "g", "T"); err == nil {
			again, err := parseReceipt(seal(&r, "g", "T"), "g", "T")
			require.True(t, err == nil && again == r)
			_, err = parseReceipt(text, "h", "T")
			require.Error(t, err)
		}
	})
}

// FuzzSend requires that whatever is accepted can be stored, and delivered.
func FuzzSend(f *testing.F) {
	seed, err := proto.Marshal(&pb.SendMessageRequest{Messages: []*pb.Message{{
		Topic: &pb.Resource{Name: "T"}, Body: []byte("a"), UserProperties: map[string]string{"a": "b"},
		SystemProperties: &pb.SystemProperties{MessageId: "1", Tag: new("t"), Keys: []string{"k"}, MessageGroup: new("g")},
	}}})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var request pb.SendMessageRequest
		require.LessOrEqual(t, countFields(data, request.ProtoReflect().Descriptor()), len(data))
		if unmarshal(data, &request) != nil || len(request.Messages) == 0 || checkTopic(request.Messages[0].GetTopic().GetName()) != nil {
			return
		}
		if send, err := decodeSend(request.Messages, 1000, time.Now()); err == nil {
			require.NoError(t, send.Properties.Check())
			_, err := proto.Marshal(messageOf(record.Append(nil, &send.Message), send.Body, request.Messages[0].Topic))
			require.NoError(t, err)
		}
	})
}

func TestAMessagesFieldsSurviveTheRecordAndAnyRecordCanBeDelivered(t *testing.T) {
	word := rapid.StringMatching(`[a-z订é%_]{1,8}`)
	rapid.Check(t, func(t *rapid.T) {
		sent := &pb.Message{Body: []byte("a"), UserProperties: rapid.MapOf(word, rapid.StringMatching(`[^\x01\x02]{0,8}`)).Draw(t, "properties"), SystemProperties: &pb.SystemProperties{
			MessageId: word.Draw(t, "id"), Tag: rapid.Ptr(word, true).Draw(t, "tag"), Keys: rapid.SliceOf(word).Draw(t, "keys"),
			MessageGroup: rapid.Ptr(word, true).Draw(t, "group"), TraceContext: rapid.Ptr(word, true).Draw(t, "trace"), BornHost: word.Draw(t, "host"),
		}}
		send, err := decodeSend([]*pb.Message{sent}, 1, time.Now())
		require.NoError(t, err)
		got := messageOf(record.Append(nil, &send.Message), nil, nil)
		a, b := sent.SystemProperties, got.SystemProperties
		require.True(t, maps.Equal(sent.UserProperties, got.UserProperties) && slices.Equal(a.Keys, b.Keys))
		require.Equal(t, []any{a.MessageId, a.Tag, a.MessageGroup, a.TraceContext, a.BornHost}, []any{b.MessageId, b.Tag, b.MessageGroup, b.TraceContext, b.BornHost})

		junk := string(rapid.SliceOf(rapid.Byte()).Draw(t, "junk"))
		foreign := record.Message{Topic: "T", BornTime: rapid.Int64().Draw(t, "born"), Properties: record.Properties("TAGS\x01" + junk + "\x02" + junk + "\x01" + junk)}
		_, err = proto.Marshal(messageOf(record.Append(nil, &foreign), nil, nil))
		require.NoError(t, err)
	})
}
