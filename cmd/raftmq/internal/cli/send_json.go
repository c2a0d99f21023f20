package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/internal/strictjson"
)

// maxJSONLineBytes has room for the largest message, of which JSON may make each byte two.
const maxJSONLineBytes = 2*settings.MaxMessageBytes + 2<<20

// jsonLines is lines that also leaves out those of only white space.
func jsonLines(ctx context.Context, input io.Reader) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for line, err := range lines(ctx, input, maxJSONLineBytes, fmt.Errorf("its line is over %d MiB", maxJSONLineBytes>>20)) {
			if (err != nil || len(bytes.TrimSpace(line.text)) > 0) && !yield(line, err) {
				return
			}
		}
	}
}

// travelProperties tell of one message's way through brokers and clients. In a copy they would be false,
// or would have it delayed, held for a verdict or taken for a retry.
var travelProperties = []string{
	record.PropUniqueKey, record.PropOwnUniqueKey, record.PropWait, record.PropCluster, record.PropRegion, record.PropMessageType,
	record.PropDedupPasses, record.PropBornHost, record.PropPopReceipt, record.PropFirstPopTime, record.PropRealTopic, record.PropRealQueueID,
	record.PropRetryTopic, record.PropOriginMessageID, record.PropReconsumeTime, record.PropMaxReconsumeTimes, record.PropDeadLetterReason, record.PropState,
	record.PropDelayLevel, record.PropTimerDelaySec, record.PropTimerDelayMs, record.PropTimerDeliverMs, record.PropTimerOutMs,
	record.PropTransaction, record.PropTransactionID, record.PropProducerGroup, record.PropCheckImmunitySeconds, record.PropTransactionCheckTimes,
	// Only RocketMQ and its clients set these.
	"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TRAN_PREPARED_QUEUE_OFFSET", "MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "TRACE_ON",
}

// fromJSON reads a message as `consume --json` prints it, and returns what to send as its copy. What flags has replaces the line's own.
func fromJSON(line []byte, flags api.Send) (none outgoing, _ error) {
	m, err := decodeMessage(line)
	if err != nil {
		return none, fmt.Errorf("%.200s; give one object on each line, as `raftmq consume --json` prints it, or leave out --json-input", err.Error())
	}
	body := m.Bytes()
	switch {
	case m.Note != "":
		return none, fmt.Errorf("its body is not as it was written (%.200s); remove its note to send it anyway", m.Note)
	case m.Body != "" && m.BodyBase64 != nil:
		return none, errors.New("it has both body and bodyBase64; remove one")
	case len(body) > settings.MaxMessageBytes:
		return none, errBodyTooLarge
	}
	send := flags
	if flags.Properties[record.PropTags] == "" {
		send.Tag = cmp.Or(flags.Tag, m.Tag, m.Properties[record.PropTags])
	}
	if flags.Keys == nil && flags.Properties[record.PropKeys] == "" {
		if send.Keys = m.Keys; m.Keys == nil {
			send.Keys = strings.Fields(m.Properties[record.PropKeys])
		}
	}
	if flags.Delay == "" && flags.At.IsZero() && m.Due.After(time.Now()) {
		send.At = m.Due
	}
	send.Properties = map[string]string{}
	isCopy := m.ID+m.OffsetID+m.Properties[record.PropUniqueKey] != ""
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		switch value := m.Properties[name]; {
		case value == "" || name == record.PropTags || name == record.PropKeys: // no client sees a property that is empty
		case !slices.Contains(travelProperties, name):
			send.Properties[name] = value
		case !isCopy: // whoever wrote it wants it to have an effect
			return none, fmt.Errorf("the property %s is not taken from a line; remove it, and for a delay give \"due\", --delay or --at", name)
		}
	}
	maps.Copy(send.Properties, flags.Properties)
	properties, err := send.StoredProperties()
	if err == nil && len(body) == 0 {
		err = errors.New(`it has no body; give "body", or "bodyBase64"`)
	}
	return outgoing{properties, body, send.At}, err
}

// decodeMessage refuses a line of which a part would be lost.
func decodeMessage(line []byte) (*api.Message, error) {
	var fields map[string]json.RawMessage
	err := strictjson.Decode(line, &fields)
	if _, other := errors.AsType[*json.UnmarshalTypeError](err); other || err == nil && fields == nil {
		return nil, errors.New("its line is no JSON object")
	} else if err != nil {
		return nil, err
	}
	m := &api.Message{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field, known := messageFields[name]
		if !known {
			return nil, fmt.Errorf("a message has no field %.50q", name)
		}
		if json.Unmarshal(fields[name], reflect.ValueOf(m).Elem().FieldByIndex(field.Index).Addr().Interface()) != nil {
			return nil, fmt.Errorf("its %q is not %s", name, cmp.Or(fieldForms[field.Type], "a whole number"))
		}
	}
	return m, nil
}

// messageFields are those of api.Message, by their names in JSON.
var messageFields = func() map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[api.Message]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields[name] = field
	}
	return fields
}()

var fieldForms = map[reflect.Type]string{
	reflect.TypeFor[string]():            "a string",
	reflect.TypeFor[bool]():              "true or false",
	reflect.TypeFor[[]byte]():            "a string in base64",
	reflect.TypeFor[[]string]():          "a list of strings",
	reflect.TypeFor[map[string]string](): "an object whose values are strings",
	reflect.TypeFor[time.Time]():         "a time such as 2026-01-31T09:00:00Z",
}

func isMessageInJSON(line []byte) bool {
	m, err := decodeMessage(line)
	return err == nil && m.OffsetID != "" && m.Properties != nil
}
