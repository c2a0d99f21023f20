package protocol

import (
	"encoding/json"
	"strconv"
)

// HeartbeatData is the body of Heartbeat.
type HeartbeatData struct {
	ClientID  string         `json:"clientID"`
	Producers []ProducerData `json:"producerDataSet"`
	Consumers []ConsumerData `json:"consumerDataSet"`
}

// ProducerData names a producer group of the client.
type ProducerData struct {
	Group string `json:"groupName"`
}

// ConsumerData describes a consumer group of the client.
type ConsumerData struct {
	Group         string         `json:"groupName"`
	Type          Enum           `json:"consumeType"`
	Model         Enum           `json:"messageModel"`
	From          Enum           `json:"consumeFromWhere"`
	Subscriptions []Subscription `json:"subscriptionDataSet"`
}

// Subscription is a consumer's filter on one topic. The tag hashes that clients add are left out,
// as each client computes them differently.
type Subscription struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Kind       string `json:"expressionType,omitempty"`
	// Version is quoted by the C++ client, which json.Number accepts.
	Version json.Number `json:"subVersion,omitempty"`
}

// Enum is a Java enum value, which arrives as its name or, from the C++ client, as its ordinal.
type Enum string

// The names of the enums in ConsumerData, by ordinal.
var (
	ConsumeTypes  = []string{Polling, "CONSUME_PASSIVELY", Popping}
	MessageModels = []string{Broadcasting, Clustering}
	ConsumeFroms  = []string{
		"CONSUME_FROM_LAST_OFFSET", "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", FromFirst, FromTimestamp,
	}
)

// Consume types.
const (
	// Polling is that of pull and lite-pull consumers.
	Polling = "CONSUME_ACTIVELY"
	// Popping is that of gRPC consumers, each of which reads every queue.
	Popping = "CONSUME_POP"
)

// Where a consumer with no offset begins, unless it is at the end.
const (
	FromFirst     = "CONSUME_FROM_FIRST_OFFSET"
	FromTimestamp = "CONSUME_FROM_TIMESTAMP"
)

// The message models.
const (
	Broadcasting = "BROADCASTING"
	Clustering   = "CLUSTERING"
)

// UnmarshalJSON accepts a string or a number.
func (e *Enum) UnmarshalJSON(data []byte) error {
	if _, err := strconv.Atoi(string(data)); err == nil {
		*e = Enum(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(e))
}

// In returns the one of names that e means, or "" if it means none.
func (e Enum) In(names []string) string {
	for ordinal, name := range names {
		if string(e) == name || string(e) == strconv.Itoa(ordinal) {
			return name
		}
	}
	return ""
}
