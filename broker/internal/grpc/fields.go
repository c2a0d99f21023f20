package grpc

import (
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
)

const noLiteTopics = "it has no lite topics, so use a message group, a tag or an ordinary topic"

var errLiteTopic = refusal(pb.Code_UNSUPPORTED, "raftmq cannot serve this request; %s", noLiteTopics)

// A Resource is known by its name alone, as at RocketMQ's proxy. Some clients leave its namespace out of some requests.

func checkTopic(name string) error { return withCode(pb.Code_ILLEGAL_TOPIC, core.CheckTopicName(name)) }

func checkGroup(name string) error {
	return withCode(pb.Code_ILLEGAL_CONSUMER_GROUP, core.CheckGroupName(name))
}

func subscriptionOf(expression *pb.FilterExpression) (fsm.Subscription, error) {
	switch text := expression.GetExpression(); expression.GetType() {
	case pb.FilterType_FILTER_TYPE_UNSPECIFIED, pb.FilterType_TAG:
		if text == "" {
			text = "*"
		}
		return fsm.Subscription{Kind: filter.KindTag, Expression: text}, nil
	case pb.FilterType_SQL:
		return fsm.Subscription{Kind: filter.KindSQL, Expression: text}, nil
	}
	return fsm.Subscription{}, core.BadFilter.Errorf("the filter type %d is unknown; use TAG or SQL", expression.GetType())
}

// invisibleMillis rounds up, so that a message is hidden for no less than was asked.
func invisibleMillis(duration *durationpb.Duration, least int64) (int64, error) {
	if duration == nil {
		return 0, refusal(pb.Code_ILLEGAL_INVISIBLE_TIME, "the request needs an invisible_duration")
	}
	millis := duration.AsDuration().Milliseconds()
	if duration.AsDuration()%time.Millisecond > 0 {
		millis++
	}
	return millis, withCode(pb.Code_ILLEGAL_INVISIBLE_TIME, pop.CheckInvisible(millis, least))
}

// echo returns an id or a receipt for an answer to repeat. One that is too long to be valid is cut.
func echo(text string) string {
	if len(text) <= maxIDBytes {
		return text
	}
	return validText(text[:maxIDBytes])
}
