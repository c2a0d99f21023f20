//go:build java

package differential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// answer is a response as paths and values: "code", each header field by its name, a JSON body under
// "body", and messages under "message[0]" and so on. A remark is for people, and is left out.
type answer map[string]string

func (a answer) has(pattern string) bool {
	for path, value := range a {
		if matches(pattern, path+": "+value) {
			return true
		}
	}
	return false
}

func (s *script) read(request int, response *transport.Command) answer {
	raw := answer{"code": strconv.Itoa(response.Code)}
	for _, field := range response.Fields {
		if field.Key == "properties" {
			raw.addProperties("", record.Properties(field.Value))
		} else {
			raw[field.Key] = field.Value
		}
	}
	require.NoError(s.t, raw.addBody(request, response.Body), "%s answered request %d with %q", s.server.name, request, response.Body)
	normal := answer{}
	for path, value := range raw {
		if path = s.withoutPrefix(path); !anyPrefix.MatchString(path) { // or it is another subject's
			normal[path] = s.normalize(path, s.withoutPrefix(value))
		}
	}
	return normal
}

func (a answer) addBody(request int, body []byte) error {
	switch {
	case len(body) == 0:
	case body[0] == '{' || body[0] == '[':
		decoder := json.NewDecoder(bytes.NewReader(quoteKeys(body)))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		a.addJSON("body", value)
	case body[0] == 0:
		return a.addMessages(body)
	case request == protocol.GetBrokerConfig || request == protocol.GetNameServerConfig:
		for line := range strings.Lines(string(body)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			a["body."+name] = value
		}
	default:
		a["body"] = string(body)
	}
	return nil
}

// RocketMQ's JSON has numbers and queues for keys.
var (
	numberKey = regexp.MustCompile(`([{,])(-?\d+):`)
	queueKey  = regexp.MustCompile(`\{"brokerName":"([^"]*)","queueId":(-?\d+),"topic":"([^"]*)"\}:`)
)

func quoteKeys(body []byte) []byte {
	return queueKey.ReplaceAll(numberKey.ReplaceAll(body, []byte(`$1"$2":`)), []byte(`"$3/$1/$2":`))
}

func (a answer) addJSON(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			a.addJSON(path+"."+key, member)
		}
		if len(value) == 0 {
			a[path] = "{}"
		}
	case []any:
		for i, element := range value {
			a.addJSON(fmt.Sprintf("%s[%s]", path, label(i, element)), element)
		}
		if len(value) == 0 {
			a[path] = "[]"
		}
	case json.Number:
		number, _ := value.Float64() // 0.00 is 0.0
		a[path] = strconv.FormatFloat(number, 'f', -1, 64)
	case nil: // which clients read as absent
	default:
		a[path] = fmt.Sprint(value)
	}
}

// label names an element of a list, by what identifies it if it can, since most lists are sets.
func label(position int, element any) string {
	object, ok := element.(map[string]any)
	if !ok {
		return fmt.Sprint(element)
	}
	if queue, ok := object["messageQueue"]; ok {
		return label(position, queue)
	}
	for _, key := range []string{"clientId", "username", "subject", "resource", "queueId"} {
		if id, ok := object[key]; ok {
			return fmt.Sprint(id)
		}
	}
	for key := range object {
		if len(object) == 1 {
			return key
		}
	}
	return strconv.Itoa(position)
}

func (a answer) addMessages(body []byte) error {
	for i := 0; len(body) > 0; i++ {
		r, rest, err := record.Cut(body)
		if err == nil {
			err = r.VerifyBody()
		}
		if err != nil {
			return err
		}
		m, path := r.Message(), fmt.Sprintf("message[%d].", i)
		text := string(m.Body)
		if len(text) > 100 {
			text = fmt.Sprintf("%d bytes, CRC %x", len(text), crc32.ChecksumIEEE(m.Body))
		}
		for name, value := range map[string]any{
			"topic": m.Topic, "queueId": m.QueueID, "queueOffset": r.QueueOffset(), "commitLogOffset": r.LogOffset(), "body": text,
			"flag": m.Flag, "sysFlag": m.SysFlag, "reconsumeTimes": m.ReconsumeTimes, "preparedOffset": m.PreparedOffset,
			"bornTime": m.BornTime, "bornHost": m.BornHost, "storeTime": r.StoreTime(), "storeHost": m.StoreHost,
		} {
			a[path+name] = fmt.Sprint(value)
		}
		a.addProperties(path, m.Properties)
		if r.Sealed() { // which Message hides
			a[path+"__CRC32#"] = "<checksum>"
		}
		body = rest
	}
	return nil
}

func (a answer) addProperties(path string, properties record.Properties) {
	for name, value := range properties.All() {
		a[path+name] = value
	}
}

var (
	anyPrefix = regexp.MustCompile(`dx[a-z2-7]{6}_`)
	offsetID  = regexp.MustCompile(`7F000001[0-9A-F]{24}`)
	// madeUpKey is the unique key of a message that came without one.
	madeUpKey = regexp.MustCompile(`^[0-9A-F]{32}$`)
	address   = regexp.MustCompile(`/?127\.0\.0\.1:\d+`)
	instant   = regexp.MustCompile(`\b(1[7-9]|2\d)\d{11}\b`)

	logOffsets = regexp.MustCompile(`(commitLogOffset|physicOffset|preparedOffset)$`)
	// opaque are the values that each server makes up in its own way, and that clients only hand back or show.
	opaque = regexp.MustCompile(`(recallHandle|indexLastUpdatePhyoffset|physicSize|tranStateTableOffset)$`)
	// measured are ages and rates.
	measured = regexp.MustCompile(`(delayTime|Tps)$`)
)

func (s *script) withoutPrefix(text string) string { return strings.ReplaceAll(text, s.prefix, "$") }

// normalize replaces what must differ between two servers: addresses, times, ids and places in the CommitLog.
func (s *script) normalize(path, value string) string {
	switch {
	case opaque.MatchString(path), path == "reviveQid" && value != "999":
		return "<opaque>"
	case measured.MatchString(path):
		return "<measured>"
	case logOffsets.MatchString(path):
		return s.place(value)
	case value == bornTime:
		return value
	}
	value = offsetID.ReplaceAllStringFunc(value, func(id string) string {
		host, offset, err := record.ParseOffsetID(id)
		if err != nil {
			return "<nowhere>"
		}
		return fmt.Sprint(host, " ", s.place(fmt.Sprint(offset)))
	})
	if madeUpKey.MatchString(value) && !strings.HasPrefix(value, uniqueKey[:30]) {
		return "<opaque>"
	}
	value = address.ReplaceAllStringFunc(value, func(addr string) string {
		if strings.TrimPrefix(addr, "/") == s.server.broker {
			return "<broker>"
		}
		return "<client>"
	})
	return instant.ReplaceAllString(value, "<time>")
}

// place names a CommitLog offset by the row that stored a message there.
func (s *script) place(offset string) string {
	if name, ok := s.sent[offset]; ok {
		return "<" + name + ">"
	}
	if offset == "0" {
		return offset
	}
	return "<offset>"
}

func (s *script) noteStored(name string, response *transport.Command) {
	for i, id := range strings.Split(response.Fields.Get("msgId"), ",") {
		if _, offset, err := record.ParseOffsetID(id); err == nil && offset != 0 {
			s.sent[fmt.Sprint(offset)] = name + strings.Repeat("+", i)
		}
	}
}
