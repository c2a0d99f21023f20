package record

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf16"
)

// Names of the properties that mean something to a broker.
const (
	PropTags      = "TAGS"
	PropKeys      = "KEYS" // separated by KeySeparator
	PropUniqueKey = "UNIQ_KEY"
	PropWait      = "WAIT"
	PropCluster   = "CLUSTER"
	PropRegion    = "MSG_REGION"

	PropMessageType = "MSG_TYPE"
	PropDedupPasses = "DEDUP_PASSES" // raftmq's own: how often the message was stored in a topic with a dedup window

	// These come with gRPC's fields.
	PropMessageGroup = "__SHARDINGKEY"
	PropBornHost     = "__BORNHOST"
	PropTraceContext = "TRACE_CONTEXT"

	PropPopReceipt   = "POP_CK"
	PropFirstPopTime = "1ST_POP_TIME"

	PropRealTopic   = "REAL_TOPIC"
	PropRealQueueID = "REAL_QID"

	PropRetryTopic        = "RETRY_TOPIC"
	PropOriginMessageID   = "ORIGIN_MESSAGE_ID"
	PropReconsumeTime     = "RECONSUME_TIME"
	PropMaxReconsumeTimes = "MAX_RECONSUME_TIMES"

	PropDelayLevel     = "DELAY"
	PropTimerDelaySec  = "TIMER_DELAY_SEC"
	PropTimerDelayMs   = "TIMER_DELAY_MS"
	PropTimerDeliverMs = "TIMER_DELIVER_MS"
	PropTimerOutMs     = "TIMER_OUT_MS" // when a delayed message was due

	PropTransaction           = "TRAN_MSG"
	PropTransactionID         = "__transactionId__"
	PropProducerGroup         = "PGROUP"
	PropCheckImmunitySeconds  = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropTransactionCheckTimes = "TRANSACTION_CHECK_TIMES"

	KeySeparator = " "
)

// Names of the properties in which raftmq, unlike RocketMQ, says something about a message.
const (
	// PropDeadLetterReason says why the broker, and not a consumer, made it a dead letter.
	PropDeadLetterReason = "DLQ_REASON"
	// PropState is added by a lookup to a message that is in no queue, and says why.
	PropState = "RAFTMQ_STATE"
	// PropOwnUniqueKey keeps the unique key of a message that a lookup returns under its offset id.
	PropOwnUniqueKey = "RAFTMQ_UNIQ_KEY"
)

const (
	nameEnd = "\x01"
	pairEnd = "\x02"
)

// Properties is the wire form of a message's properties: name, 0x01, value,
// 0x02, and so on, with no escaping. The last 0x02 may be absent. As in
// clients, the last of two pairs with one name counts.
type Properties string

// All yields the pairs in order, skipping text that has no name or no 0x01.
func (p Properties) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(p); rest != ""; {
			var pair string
			pair, rest, _ = cutAt(rest, pairEnd[0])
			if name, value, ok := cutAt(pair, nameEnd[0]); ok && name != "" && !yield(name, value) {
				return
			}
		}
	}
}

// cutAt is strings.Cut for one byte.
func cutAt(s string, separator byte) (before, after string, found bool) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:], true
	}
	return s, "", false
}

// Get returns a property's value, or "".
func (p Properties) Get(name string) (value string) {
	if !strings.Contains(string(p), name) {
		return ""
	}
	for n, v := range p.All() {
		if n == name {
			value = v
		}
	}
	return value
}

// find is Get for properties that are still inside a record.
func find(props []byte, name string) (value []byte) {
	for len(props) > 0 {
		pair := props
		if end := bytes.IndexByte(props, pairEnd[0]); end >= 0 {
			pair, props = props[:end], props[end+1:]
		} else {
			props = nil
		}
		if len(pair) > len(name) && pair[len(name)] == nameEnd[0] && string(pair[:len(name)]) == name {
			value = pair[len(name)+1:]
		}
	}
	return value
}

// With sets a property. Neither name nor value may hold a separator.
func (p Properties) With(name, value string) Properties {
	p = p.Without(name)
	return Properties(string(p) + p.missingEnd() + name + nameEnd + value + pairEnd)
}

// WithBoth is With for two properties, in one allocation.
func (p Properties) WithBoth(name, value, otherName, otherValue string) Properties {
	p = p.Without(name, otherName)
	return Properties(string(p) + p.missingEnd() + name + nameEnd + value + pairEnd + otherName + nameEnd + otherValue + pairEnd)
}

func (p Properties) missingEnd() string {
	if p.unterminated() {
		return pairEnd
	}
	return ""
}

// Without drops the named properties. It allocates only if p mentions one.
func (p Properties) Without(names ...string) Properties {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(string(p), name) }) {
		return p
	}
	var kept strings.Builder
	kept.Grow(len(p))
	for pair := range strings.SplitAfterSeq(string(p), pairEnd) {
		if name, _, _ := strings.Cut(pair, nameEnd); !slices.Contains(names, name) {
			kept.WriteString(pair)
		}
	}
	return Properties(kept.String())
}

// Check reports why p cannot be stored: it is too long, or it has text that is
// not a pair, which is what a separator inside a value leaves behind.
func (p Properties) Check() error {
	if len(p) > MaxPropertiesBytes {
		return fmt.Errorf("properties take %d bytes; the limit is %d", len(p), MaxPropertiesBytes)
	}
	for pair := range strings.SplitSeq(string(p), pairEnd) {
		if pair != "" && !strings.Contains(pair, nameEnd) {
			return fmt.Errorf("property %.40q has no value; names and values cannot hold the bytes 0x01 and 0x02", pair)
		}
	}
	return nil
}

func (p Properties) unterminated() bool { return p != "" && p[len(p)-1] != pairEnd[0] }

// TagHash returns the tag code of a ConsumeQueue entry: Java's hash of the
// string, sign-extended.
func TagHash(tag string) int64 {
	var h int32
	for _, r := range tag {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+high, low
		}
		h = 31*h + r
	}
	return int64(h)
}

// Transactional reports whether a message is sent in a transaction.
func (p Properties) Transactional() bool { return strings.EqualFold(p.Get(PropTransaction), "true") }
