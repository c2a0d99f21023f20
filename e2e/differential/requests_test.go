//go:build java

package differential

import (
	"fmt"
	"strings"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const bornTime = "1700000000000"

// The requests that many subjects make, as the Java client does, about the topic $t and the consumer group $g.
var (
	putTopic = req(protocol.PutTopic, "topic=$t", "defaultTopic=TBW102", "readQueueNums=2", "writeQueueNums=2", "perm=6",
		"topicFilterType=SINGLE_TAG", "topicSysFlag=0", "order=false")
	route = req(protocol.GetRoute, "topic=$t")
	send  = req(protocol.SendMessage, "producerGroup=$p", "topic=$t", "defaultTopic=TBW102", "defaultTopicQueueNums=4", "queueId=0",
		"sysFlag=0", "bornTimestamp="+bornTime, "flag=0", "reconsumeTimes=0", "unitMode=false", "batch=false", props()).withBody("hello")
	shortSend = req(protocol.SendMessageV2, "a=$p", "b=$t", "c=TBW102", "d=4", "e=0", "f=0", "g="+bornTime, "h=0", "i="+properties(),
		"j=0", "k=false", "m=false", "n=broker-a").withBody("hello")
	pull = req(protocol.PullMessage, "consumerGroup=$g", "topic=$t", "queueId=0", "queueOffset=0", "maxMsgNums=32", "sysFlag=4",
		"commitOffset=0", "suspendTimeoutMillis=0", "subscription=*", "subVersion=0", "expressionType=TAG")
	offset     = req(protocol.QueryConsumerOffset, "consumerGroup=$g", "topic=$t", "queueId=0")
	commit     = offset.as(protocol.UpdateConsumerOffset).with("commitOffset=1")
	maxOffset  = req(protocol.GetMaxOffset, "topic=$t", "queueId=0")
	byKey      = req(protocol.QueryMessage, "topic=$t", "key=k", "maxNum=32", "beginTimestamp=0", "endTimestamp=9223372036854775807")
	groupNamed = req(protocol.GetConsumerGroup, "group=$g")
)

const uniqueKey = "0A0000010001000000000000000000AA"

// properties are those that every message has, and each "NAME=value".
func properties(more ...string) string {
	all := record.Properties("").With(record.PropUniqueKey, uniqueKey).With(record.PropWait, "true")
	for _, property := range more {
		name, value, _ := strings.Cut(property, "=")
		all = all.With(name, value)
	}
	return string(all)
}

// props is a send's field for them.
func props(more ...string) string { return "properties=" + properties(more...) }

// batch sends a message for each set of properties.
func batch(each ...string) request {
	var body []byte
	for i, properties := range each {
		body = record.AppendBatchEntry(body, record.BatchEntry{Flag: int32(i), Body: fmt.Append(nil, "part ", i), Properties: record.Properties(properties)})
	}
	return shortSend.as(protocol.SendBatchMessage).with("m=true").withBody(string(body))
}

// putGroup stores $g with the members of a JSON object.
func putGroup(settings ...string) request {
	return req(protocol.PutConsumerGroup).withBody("{" + strings.Join(append([]string{`"groupName":"$g"`}, settings...), ",") + "}")
}

// joins is the heartbeat of a push consumer of $g that subscribes to $t.
func joins(client, tags string) request {
	var names, hashes []string
	for tag := range strings.SplitSeq(tags, "||") {
		if tag != "*" {
			names, hashes = append(names, `"`+tag+`"`), append(hashes, fmt.Sprint(record.TagHash(tag)))
		}
	}
	return req(protocol.Heartbeat).withBody(fmt.Sprintf(`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[{"groupName":"$g",
		"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","unitMode":false,
		"subscriptionDataSet":[{"topic":"$t","subString":%q,"tagsSet":[%s],"codeSet":[%s],"subVersion":5,"expressionType":"TAG","classFilterMode":false}]}]}`,
		client, tags, strings.Join(names, ","), strings.Join(hashes, ",")))
}

// produces is the heartbeat of a producer of $p.
var produces = req(protocol.Heartbeat).withBody(`{"clientID":"$c","producerDataSet":[{"groupName":"$p"}],"consumerDataSet":[]}`)

// replacing changes the text of a request's body.
func (r request) replacing(old, with string) request {
	return r.withBody(strings.ReplaceAll(r.body, old, with))
}

// clientAnswers are the bodies with which a client answers the server's questions.
var clientAnswers = map[int]string{
	protocol.GetClientOffsets:       `{"consumerTable":{},"messageQueueTable":{{"brokerName":"broker-a","queueId":0,"topic":"$t"}:7}}`,
	protocol.GetConsumerRunningInfo: `{"properties":{"PROP_CONSUME_TYPE":"CONSUME_PASSIVELY"}}`,
	protocol.ConsumeDirectly:        `{"autoCommit":true,"consumeResult":"CR_SUCCESS","order":false,"spentTimeMills":3}`,
}

// field returns a header field of a row's response, for a later request to hand back.
func (r *row) field(name string) string { return r.Fields.Get(name) }

// at returns the CommitLog offset of the message that a row stored, or of the first that it got.
func (r *row) at() string {
	if message, _, err := record.Cut(r.Body); err == nil {
		return fmt.Sprint(message.LogOffset())
	}
	_, offset, _ := record.ParseOffsetID(r.field("msgId")) // a row without one fails by itself
	return fmt.Sprint(offset)
}
