package grpc

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// deliveryBytes is the memory that delivering a record takes, with its body inflated.
func (c *call) deliveryBytes(r record.Record) int {
	if r.SysFlag()&record.FlagCompressed != 0 {
		return len(r) + c.MaxMessageBytes()
	}
	return len(r)
}

// delivered returns a record as a client of a topic gets it. It fails for a body that cannot be inflated.
func (c *call) delivered(r record.Record, topic *pb.Resource) (*pb.Message, error) {
	body, whole, err := r.PlainBody(max(c.MaxMessageBytes(), len(r)))
	if err != nil {
		return nil, err
	} else if !whole {
		return nil, fmt.Errorf("its body inflates to over %d bytes (--max-message-size)", c.MaxMessageBytes())
	}
	return messageOf(r, body, topic), nil
}

func messageOf(r record.Record, body []byte, topic *pb.Resource) *pb.Message {
	stored, own := r.Message(), map[string]string{}
	m := &pb.Message{Topic: topic, Body: body, UserProperties: map[string]string{}}
	for name, value := range record.Properties(validText(string(stored.Properties))).All() {
		if systemProperties[name] {
			own[name] = value
		} else {
			m.UserProperties[name] = value
		}
	}
	system := &pb.SystemProperties{
		MessageId: own[record.PropUniqueKey], MessageType: pb.MessageType_NORMAL,
		Tag: unlessEmpty(own[record.PropTags]), Keys: strings.FieldsFunc(own[record.PropKeys], func(r rune) bool { return r == ' ' }),
		MessageGroup: unlessEmpty(own[record.PropMessageGroup]), TraceContext: unlessEmpty(own[record.PropTraceContext]),
		BodyEncoding: pb.Encoding_IDENTITY, BodyDigest: &pb.Digest{Type: pb.DigestType_MD5, Checksum: md5Text(body)},
		BornTimestamp: timestamp(stored.BornTime), BornHost: cmp.Or(own[record.PropBornHost], stored.BornHost.String()),
		StoreTimestamp: timestamp(r.StoreTime()), StoreHost: stored.StoreHost.String(),
		QueueId: r.QueueID(), QueueOffset: new(r.QueueOffset()), DeliveryAttempt: new(min(max(stored.ReconsumeTimes, 0), math.MaxInt32-1) + 1),
	}
	if system.MessageId == "" {
		system.MessageId = record.OffsetID(stored.StoreHost, r.LogOffset())
	}
	if due, err := strconv.ParseInt(cmp.Or(own[record.PropTimerOutMs], own[record.PropTimerDeliverMs]), 10, 64); err == nil {
		system.DeliveryTimestamp = timestamp(due)
	}
	switch {
	case strings.EqualFold(own[record.PropTransaction], "true"):
		system.MessageType = pb.MessageType_TRANSACTION
	case system.DeliveryTimestamp != nil:
		system.MessageType = pb.MessageType_DELAY
	case system.MessageGroup != nil:
		system.MessageType = pb.MessageType_FIFO
	}
	if origin := own[record.PropRetryTopic]; origin != "" && strings.HasPrefix(stored.Topic, protocol.DeadLetterPrefix) {
		system.DeadLetterQueue = &pb.DeadLetterQueue{Topic: origin, MessageId: system.MessageId}
	}
	m.SystemProperties = system
	return m
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// timestamp brings a Remoting sender's time within the years that clients can decode.
func timestamp(millis int64) *timestamppb.Timestamp {
	const lastMillis = 253_402_000_000_000 // in December 9999
	return timestamppb.New(time.UnixMilli(min(max(millis, 0), lastMillis)))
}
