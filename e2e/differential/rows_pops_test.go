//go:build java

package differential

import (
	"fmt"

	. "github.com/raftmq/raftmq/internal/protocol"
)

func pop(fields ...string) request {
	return req(PopMessage, "consumerGroup=$g", "topic=$t", "queueId=0", "maxMsgNums=1", "invisibleTime=600000", "pollTime=0",
		"bornTime="+future, "initMode=0", "expType=TAG", "exp=*", "order=false").with(fields...)
}

// ack has the receipt that a client builds for a message of queue 0, the first that a pop brought.
func ack(popped *row, offset int) request {
	return req(AckMessage, "consumerGroup=$g", "topic=$t", "queueId=0", fmt.Sprint("offset=", offset), fmt.Sprintf("extraInfo=%d %s %s %s 0 broker-a 0 %[1]d",
		offset, popped.field("popTime"), popped.field("invisibleTime"), popped.field("reviveQid")))
}

var _ = subject("pops", func(s *script) {
	s.given(putTopic, putGroup())
	s.ask("nothing yet", pop()).is(PollingTimeout).only("restNum")
	s.given(send, send, send, send.with(props("TAGS=a")))
	first := s.ask("one", pop())
	s.ask("acknowledge", ack(first, 0))
	s.ask("acknowledge again", ack(first, 0)).codes("pop receipts", Success, NoMessage)
	s.ask("beyond the end", ack(first, 9)).is(NoMessage)
	s.ask("in an unknown topic", ack(first, 0).with("topic=$unknown")).is(TopicNotExist)
	s.ask("a bad receipt", ack(first, 0).with("extraInfo=text")).malformed()
	two := s.ask("two of any queue", pop("queueId=-1", "maxMsgNums=2"))
	s.ask("acknowledge both", req(BatchAckMessage).withBody(fmt.Sprintf(`{"brokerName":"broker-a","acks":[
		{"c":"$g","t":"$t","r":"0","so":1,"q":0,"rq":%s,"pt":%s,"it":600000,"b":"Aw=="}]}`, two.field("reviveQid"), two.field("popTime"))))
	s.ask("acknowledge none", req(BatchAckMessage).withBody(`{"acks":[]}`)).is(NoMessage)
	last := s.ask("by tag", pop("exp=a"))
	s.ask("hide it for less", ack(last, 3).as(ChangeInvisibleTime).with("invisibleTime=1000"))
	s.await("it comes again", pop("queueId=-1"), "code: 0").differs("pop retries",
		"*OffsetInfo: 1 0 0 | 0 0 3", "*.queueOffset: 0 | 3", "*.commitLogOffset: <offset> | <step 6>", "*.bornHost: <broker> | <client>",
		"*.1ST_POP_TIME: <time> | -", "*.ORIGIN_GROUP: $g | -", "*.POP_CK: * | -")
	s.ask("hide what is not there", ack(last, 9).as(ChangeInvisibleTime).with("invisibleTime=1000")).is(NoMessage).only()
})

var _ = subject("ordered pops", func(s *script) {
	s.given(putTopic, putGroup(), send, send)
	first := s.ask("the first", pop("order=true")).differs("pop receipts", "orderCountInfo: 0 0 0 | 0 qo0%* 0")
	s.ask("the next waits", pop("order=true")).is(PollingTimeout).only("restNum")
	s.ask("acknowledge", ack(first, 0))
	s.ask("the next", pop("order=true")).differs("pop receipts", "orderCountInfo: 0 0 0 | 0 qo0%* 0")
})

var _ = subject("bad pops", func(s *script) {
	s.given(putTopic, putGroup(), send, putTopic.with("topic=$writeonly", "perm=2"))
	s.ask("an unknown topic", pop("topic=$unknown")).is(TopicNotExist)
	s.ask("no such queue", pop("queueId=2")).is(InvalidParameter)
	s.ask("a write-only topic", pop("topic=$writeonly")).is(NoPermission)
	s.ask("too many", pop("maxMsgNums=33")).is(InvalidParameter)
	s.ask("bad SQL", pop("expType=SQL92", "exp=n >")).is(SubscriptionParseFailed)
	s.ask("another negative queue", pop("queueId=-2", "consumerGroup=$h")).codes("a pop's invisible time and queue", Success, InvalidParameter)
	s.ask("hidden for a day", pop("invisibleTime=86400000")).codes("a pop's invisible time and queue", Success, InvalidParameter)
	s.ask("a new group from the end", pop("consumerGroup=$late", "initMode=1")).only()
	s.given(putGroup(`"consumeEnable":false`))
	s.ask("a group that may not consume", pop()).is(NoPermission)
})
