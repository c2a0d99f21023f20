//go:build java

package differential

import (
	"strings"

	. "github.com/raftmq/raftmq/internal/protocol"
)

func long(n int) string { return strings.Repeat("x", n) }

var _ = subject("sends", func(s *script) {
	s.given(putTopic)
	s.ask("plain", send)
	s.ask("with everything", send.with("flag=7", "reconsumeTimes=2", props("TAGS=a", "KEYS=k1 k2", "colour=grün", "empty=")))
	s.ask("short fields", shortSend)
	s.ask("compressed", send.with("sysFlag=769"))
	s.ask("no properties", send.with("-properties"))
	s.ask("no wait", send.with(props("WAIT=false")))
	s.ask("a sharding key", send.with(props("__SHARDINGKEY=s")))
	s.ask("with a pop's receipt", send.with(props("POP_CK=0 1 2")))
	s.ask("read them", pull).differs("properties", `message[1].empty: - | ""`)
	s.ask("a batch", batch(properties("TAGS=a"), properties("KEYS=k")).with("e=1"))
	s.ask("read it", pull.with("queueId=1")).differs("properties", "message[*].CLUSTER: - | DefaultCluster", "message[*].MSG_REGION: - | DefaultRegion")
	s.ask("any queue", send.with("queueId=-1")).only()
	s.ask("a new topic", send.with("topic=$new", "defaultTopicQueueNums=100"))
	s.ask("its queues", topicNamed.with("topic=$new"))
})

var _ = subject("bad sends", func(s *script) {
	s.given(putTopic, putTopic.with("topic=$readonly", "perm=4"))
	s.ask("no topic", send.with("-topic")).malformed()
	s.ask("no number", send.with("queueId=first")).malformed()
	s.ask("no such queue", send.with("queueId=2")).is(InvalidParameter)
	s.ask("a bad name", send.with("topic=$a b")).is(InvalidParameter)
	s.ask("a system topic", send.with("topic=SCHEDULE_TOPIC_XXXX")).is(NoPermission)
	s.ask("a read-only topic", send.with("topic=$readonly"))
	s.ask("no template", send.with("topic=$unknown", "defaultTopic=$none")).is(TopicNotExist)
	s.ask("an empty body", send.withBody("")).codes("malformed requests", SystemError, MessageIllegal)
	s.ask("the largest body", send.withBody(long(4<<20))).only()
	s.ask("too large a body", send.withBody(long(4<<20+1))).is(MessageIllegal)
	s.ask("large properties", send.with(props("p="+long(32000)))).codes("properties", Success, MessageIllegal)
	s.ask("too large properties", send.with(props("p="+long(33000)))).is(MessageIllegal)
	s.ask("properties that are no pairs", send.with("properties=text")).codes("senseless requests", Success, MessageIllegal)
	s.ask("an empty batch", batch()).codes("malformed requests", SystemError, MessageIllegal)
	s.ask("a torn batch", batch(properties()).withBody("torn")).codes("malformed requests", SystemError, MessageIllegal)
	s.ask("a batch to a retry topic", batch(properties()).with("b=%RETRY%$g")).is(MessageIllegal)
	s.ask("a batch with a delay", batch(properties()).with("i="+properties("DELAY=5"))).is(MessageIllegal)
	s.ask("a batch in a transaction", batch(properties()).with("f=4", "i="+properties("TRAN_MSG=true", "PGROUP=$p"))).is(MessageIllegal)
	s.ask("to several queues of LMQ", send.with(props("INNER_MULTI_DISPATCH=%LMQ%$a"))).codes("missing features", Success, MessageIllegal)
	s.ask("a priority", send.with(props("_SYS_MSG_PRIORITY_=1"))).codes("missing features", Success, MessageIllegal)
	s.ask("a lite topic", send.with(props("__LITE_TOPIC=a"))).codes("missing features", Success, MessageIllegal)
})

var _ = subject("replies", func(s *script) {
	requester, to := s.connect(), properties("MSG_TYPE=reply", "CORRELATION_ID=42", "REPLY_TO_CLIENT=$c", "TTL=3000")
	reply := send.as(SendReplyMessage).with("topic=DefaultCluster_REPLY_TOPIC", "properties="+to)
	s.given(send.with("topic=DefaultCluster_REPLY_TOPIC")) // so that a stored reply is never its queue's first
	s.ask("to nobody", reply).is(SystemError).only()
	s.ask("without an address", reply.with(props())).is(SystemError).only()
	requester.given(produces)
	s.ask("a reply", reply).differs("replies", "msgId: <broker> <offset> | <nowhere>", "queueOffset: * | 0")
	requester.pushed("it arrives", PushReplyMessage).differs("replies", "producerGroup: $p | CLIENT_INNER_PRODUCER", "defaultTopicQueueNums: 4 | 1")
	s.ask("with short fields", shortSend.as(SendReplyMessageV2).with("b=DefaultCluster_REPLY_TOPIC", "i="+to)).differs("replies", "msgId: <broker> <offset> | <nowhere>", "queueOffset: * | 0")
	requester.pushed("that arrives too", PushReplyMessage).differs("replies", "producerGroup: $p | CLIENT_INNER_PRODUCER", "defaultTopicQueueNums: 4 | 1")
})
