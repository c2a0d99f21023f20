package admin

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/notation"
)

// The bits of fsm.Topic.Named.
const (
	namedReserveTime = 1 << iota
	namedQueueType
	namedCleanupPolicy
)

// topicAttribute is one of the settings that RocketMQ 5 passes as text. Empty text is one that is not set.
type topicAttribute struct {
	get func(fsm.Topic) string
	// set's error says what to give instead.
	set func(*fsm.Topic, string) error
}

var topicAttributes = map[string]topicAttribute{
	"retention":      {retentionText, setRetention},
	"reserve.time":   {reserveTime, setReserveTime},
	"queue.type":     onlyValue(namedQueueType, "SimpleCQ", "every message has a queue entry of its own"),
	"cleanup.policy": onlyValue(namedCleanupPolicy, "DELETE", "topics are not compacted"),
	"message.type": {
		func(t fsm.Topic) string { return t.MessageType },
		func(t *fsm.Topic, value string) error { t.MessageType = value; return nil },
	},
	"dedup.window": {
		func(t fsm.Topic) string { return durationText(t.DedupWindow) },
		func(t *fsm.Topic, value string) error { return setDuration(&t.DedupWindow, value) },
	},
}

func durationText(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return notation.FormatRetention(d, time.Duration.String)
}

func setDuration(d *time.Duration, value string) (err error) {
	if *d = 0; value != "" {
		*d, err = notation.ParseRetention(value)
	}
	return err
}

func setNamed(t *fsm.Topic, bit uint8, named bool) {
	if t.Named &^= bit; named {
		t.Named |= bit
	}
}

// A retention is shown under the name that it was given by, if that one can express it.
func retentionText(t fsm.Topic) string {
	if reserveTime(t) != "" {
		return ""
	}
	return durationText(t.Retention)
}

func setRetention(t *fsm.Topic, value string) error {
	setNamed(t, namedReserveTime, false)
	return setDuration(&t.Retention, value)
}

func reserveTime(t fsm.Topic) string {
	switch {
	case t.Named&namedReserveTime == 0 || t.Retention%time.Hour != 0:
		return ""
	case t.Retention == 0:
		return "-1"
	}
	return strconv.FormatInt(int64(t.Retention/time.Hour), 10)
}

// setReserveTime takes hours. As in RocketMQ, 0 and -1 leave the time to the cluster.
func setReserveTime(t *fsm.Topic, value string) error {
	const most = int64(math.MaxInt64 / time.Hour)
	hours, err := strconv.ParseInt(value, 10, 64)
	if value != "" && (err != nil || hours < -1 || hours > most) {
		return fmt.Errorf("give 1 to %d hours, or -1 for the cluster's retention, or use +retention=forever", most)
	}
	setNamed(t, namedReserveTime, value != "")
	t.Retention = time.Duration(max(hours, 0)) * time.Hour
	return nil
}

// onlyValue is an attribute that has the same value for every topic here.
func onlyValue(bit uint8, only, reason string) topicAttribute {
	return topicAttribute{
		get: func(t fsm.Topic) string {
			if t.Named&bit == 0 {
				return ""
			}
			return only
		},
		set: func(t *fsm.Topic, value string) error {
			if value != "" && value != only {
				return fmt.Errorf("in raftmq %s; give %s", reason, only)
			}
			setNamed(t, bit, value != "")
			return nil
		},
	}
}

// Attributes returns those of a topic's that are set.
func Attributes(topic fsm.Topic) map[string]string {
	attributes := map[string]string{}
	for name, attribute := range topicAttributes {
		if value := attribute.get(topic); value != "" {
			attributes[name] = value
		}
	}
	return attributes
}

// ParseAttributeChanges reads RocketMQ 5's list of changes, "+name=value" or "-name", separated by commas.
func ParseAttributeChanges(list string) (map[string]string, error) {
	changes := map[string]string{}
	for change := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(strings.TrimSpace(change), "=")
		if _, repeated := changes[key]; repeated || len(changes) == len(topicAttributes) {
			return nil, core.Invalid.Errorf("topic attribute %.60q is repeated, or is one too many; give each once", key)
		}
		changes[key] = value
	}
	return changes, nil
}

// SetAttributes applies changes under the keys "+name" and "-name". A bare name sets too, so that what
// was exported can be put back. Removals come first.
func SetAttributes(topic *fsm.Topic, changes map[string]string) error {
	values := map[string]string{}
	for key, value := range changes {
		name, removed := strings.CutPrefix(strings.TrimPrefix(key, "+"), "-")
		_, known := topicAttributes[name]
		switch _, repeated := values[name]; {
		case !known:
			return core.Invalid.Errorf("topic attribute %.60q is not one of raftmq's; use %s", name, strings.Join(slices.Sorted(maps.Keys(topicAttributes)), ", "))
		case repeated || removed != (value == ""):
			return core.Invalid.Errorf("give topic attribute %[1]s once, as +%[1]s=value or as -%[1]s", name)
		}
		values[name] = value
	}
	if values["retention"] != "" && values["reserve.time"] != "" {
		return core.Invalid.Errorf("topic attributes retention and reserve.time are one setting; give either")
	}
	for _, name := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return strings.Compare(values[a], values[b]) }) {
		if err := topicAttributes[name].set(topic, values[name]); err != nil {
			return core.Invalid.Errorf("topic attribute %s is %.60q: %.200s", name, values[name], err.Error())
		}
	}
	return nil
}
