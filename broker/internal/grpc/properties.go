package grpc

import (
	"crypto/md5"
	"crypto/sha1"
	"encoding/hex"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	// maxPropertiesBytes leaves room for the broker's own within core.MaxPropertiesBytes.
	maxPropertiesBytes = 30_000
	maxIDBytes         = 255
)

// systemProperties are the names that RocketMQ or raftmq gives a meaning. A producer cannot set them as
// its own, and a consumer does not get them as the producer's.
var systemProperties = map[string]bool{}

func init() {
	for _, name := range slices.Concat(timer.Properties, []string{
		record.PropTags, record.PropKeys, record.PropUniqueKey, record.PropWait, record.PropCluster, record.PropRegion,
		record.PropMessageType, record.PropDedupPasses, record.PropMessageGroup, record.PropBornHost, record.PropTraceContext,
		record.PropPopReceipt, record.PropFirstPopTime, record.PropRealTopic, record.PropRealQueueID, record.PropRetryTopic,
		record.PropOriginMessageID, record.PropReconsumeTime, record.PropMaxReconsumeTimes, record.PropTimerOutMs,
		record.PropTransaction, record.PropTransactionID, record.PropProducerGroup, record.PropCheckImmunitySeconds,
		record.PropTransactionCheckTimes, record.PropSeal,
		"MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "TRACE_ON", "TIMER_DEL_UNIQKEY", "_SYS_MSG_PRIORITY_", "__LITE_TOPIC",
		"INNER_MULTI_DISPATCH", "INNER_NUM", "DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID",
	}) {
		systemProperties[name] = true
	}
}

// propertyList builds a record's properties, and keeps the first fault.
type propertyList struct {
	text strings.Builder
	err  error
}

func (l *propertyList) refuse(code pb.Code, format string, args ...any) {
	if l.err == nil {
		l.err = refusal(code, format, args...)
	}
}

// add is for the field that what names, and code is its refusal. It adds an empty value too.
func (l *propertyList) add(name, value, what string, code pb.Code) {
	switch size := l.text.Len() + len(name) + len(value) + 2; {
	case strings.ContainsAny(name, separators) || strings.ContainsAny(value, separators):
		l.refuse(code, "%s cannot hold the characters U+0001 and U+0002", what)
	case size > maxPropertiesBytes:
		l.refuse(pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the tag, keys and properties take over %d bytes; put the rest in the body", maxPropertiesBytes)
	default:
		l.text.WriteString(name + separators[:1] + value + separators[1:])
	}
}

func (l *propertyList) addUnlessEmpty(name, value, what string, code pb.Code) {
	if value != "" {
		l.add(name, value, what, code)
	}
}

// separators end a property's name and its value.
const separators = "\x01\x02"

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// propertiesOf returns a message's fields as a Remoting client sees them.
func propertiesOf(m *pb.Message, now time.Time) (record.Properties, error) {
	var l propertyList
	system := m.GetSystemProperties()
	l.addIdentity(system)
	l.addDelivery(system, m.GetTopic().GetName(), now)
	fields := record.Properties(l.text.String())
	for _, name := range slices.Sorted(maps.Keys(m.UserProperties)) {
		switch value := m.UserProperties[name]; {
		case name != "" && !systemProperties[name]:
			l.add(name, value, "a property", pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY)
		case name == "" || value != fields.Get(name): // Spring's starter repeats a message's keys as the property KEYS
			l.refuse(pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property name %q is empty, or kept for the broker; choose another", name)
		}
	}
	return record.Properties(l.text.String()), l.err
}

func (l *propertyList) addIdentity(system *pb.SystemProperties) {
	id, tag := system.GetMessageId(), system.GetTag()
	switch {
	case isBlank(id) || len(id) > maxIDBytes:
		l.refuse(pb.Code_ILLEGAL_MESSAGE_ID, "a message id takes 1 to %d bytes that are not blank, and this one has %d", maxIDBytes, len(id))
	case tag != "" && (isBlank(tag) || strings.Contains(tag, "|")):
		l.refuse(pb.Code_ILLEGAL_MESSAGE_TAG, "the tag %.80q is blank or holds a |, so no filter could name it", tag)
	case slices.ContainsFunc(system.GetKeys(), isBlank):
		l.refuse(pb.Code_ILLEGAL_MESSAGE_KEY, "a key is blank; leave it out")
	}
	l.add(record.PropUniqueKey, id, "a message id", pb.Code_ILLEGAL_MESSAGE_ID)
	l.addUnlessEmpty(record.PropTags, tag, "a tag", pb.Code_ILLEGAL_MESSAGE_TAG)
	l.addUnlessEmpty(record.PropKeys, strings.Join(system.GetKeys(), record.KeySeparator), "a key", pb.Code_ILLEGAL_MESSAGE_KEY)
	l.addUnlessEmpty(record.PropBornHost, system.GetBornHost(), "the born host", pb.Code_BAD_REQUEST)
	l.addUnlessEmpty(record.PropTraceContext, system.GetTraceContext(), "the trace context", pb.Code_BAD_REQUEST)
}

// addDelivery goes by the fields. The message's type only says which of them must be there, or that it is a transaction.
func (l *propertyList) addDelivery(system *pb.SystemProperties, topic string, now time.Time) {
	kind, group, due := system.GetMessageType(), system.GetMessageGroup(), system.GetDeliveryTimestamp()
	switch _, known := pb.MessageType_name[int32(kind)]; {
	case kind == pb.MessageType_LITE || system.GetLiteTopic() != "":
		l.refuse(pb.Code_UNSUPPORTED, "%w", errLiteTopic)
	case kind == pb.MessageType_PRIORITY || system != nil && system.Priority != nil:
		l.refuse(pb.Code_UNSUPPORTED, "raftmq has no priorities; give each priority a topic of its own")
	case !known:
		l.refuse(pb.Code_UNSUPPORTED, "the message type %d is unknown", kind)
	case kind == pb.MessageType_FIFO && group == "", kind == pb.MessageType_DELAY && due == nil:
		l.refuse(pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "a FIFO message needs a message group, and a DELAY message a delivery time")
	case group != "" && (isBlank(group) || len(group) > maxIDBytes):
		l.refuse(pb.Code_ILLEGAL_MESSAGE_GROUP, "a message group takes 1 to %d bytes that are not blank, and this one has %d", maxIDBytes, len(group))
	case due != nil && (!due.IsValid() || due.AsTime().After(now.Add(timer.MaxDelay))):
		l.refuse(pb.Code_ILLEGAL_DELIVERY_TIME, "the delivery time is %d s after 1970, which is no time within 366 days from now; check its unit", due.Seconds)
	}
	l.addUnlessEmpty(record.PropMessageGroup, group, "a message group", pb.Code_ILLEGAL_MESSAGE_GROUP)
	if due != nil {
		l.add(record.PropTimerDeliverMs, strconv.FormatInt(due.AsTime().Add(time.Millisecond-1).UnixMilli(), 10), "", 0)
	}
	if kind == pb.MessageType_TRANSACTION {
		l.add(record.PropTransaction, "true", "", 0)
		l.add(record.PropProducerGroup, producerGroupOf(topic), "", 0)
		if wait := system.GetOrphanedTransactionRecoveryDuration().AsDuration(); wait > 0 {
			l.add(record.PropCheckImmunitySeconds, strconv.FormatInt(int64((wait-1)/time.Second)+1, 10), "", 0)
		}
	}
}

// matchesDigest reports whether a producer's digest, which may be missing, is that of some bytes. Clients spell CRC-32 in three ways.
func matchesDigest(digest *pb.Digest, body []byte) bool {
	switch given := digest.GetChecksum(); {
	case given == "":
		return true
	case digest.GetType() == pb.DigestType_MD5:
		return strings.EqualFold(given, md5Text(body))
	case digest.GetType() == pb.DigestType_SHA1:
		sum := sha1.Sum(body)
		return strings.EqualFold(given, hex.EncodeToString(sum[:]))
	default:
		sum := uint64(crc32.ChecksumIEEE(body))
		inHex, err := strconv.ParseUint(given, 16, 32)
		return err == nil && inHex == sum || given == strconv.FormatUint(sum, 10)
	}
}

func md5Text(body []byte) string {
	sum := md5.Sum(body)
	return strings.ToUpper(hex.EncodeToString(sum[:]))
}
