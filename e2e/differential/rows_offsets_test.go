//go:build java

package differential

import (
	"time"

	. "github.com/raftmq/raftmq/internal/protocol"
)

const future = "4000000000000"

var _ = subject("queues", func(s *script) {
	minOffset, earliest := maxOffset.as(GetMinOffset), maxOffset.as(GetEarliestStoreTime)
	search, stats := maxOffset.as(SearchOffsetByTime).with("timestamp=0"), req(GetTopicStats, "topic=$t")
	entries := maxOffset.as(QueryConsumeQueue).with("index=0", "count=10")
	s.given(putTopic)
	s.ask("first", send.with(props("TAGS=a")))
	s.ask("second", send)
	for _, queue := range []string{"queueId=0", "queueId=1", "queueId=9", "topic=$unknown"} {
		s.ask("the end of "+queue, maxOffset.with(queue))
		s.ask("the start of "+queue, minOffset.with(queue))
		s.ask("the first time of "+queue, earliest.with(queue))
		s.ask("a time in "+queue, search.with(queue))
	}
	s.ask("a time to come", search.with("timestamp="+future))
	s.ask("the last before a time to come", search.with("timestamp="+future, "boundaryType=UPPER"))
	s.ask("the last before all", search.with("boundaryType=UPPER"))
	s.ask("an unknown boundary", search.with("boundaryType=MIDDLE")).senseless()
	s.ask("a topic's offsets", stats)
	s.ask("an unknown topic's", stats.with("topic=$unknown")).is(TopicNotExist)
	s.ask("a queue's entries", entries).differs("fields left out", "*.eval: false | -")
	s.ask("entries beyond its end", entries.with("index=5")).senseless()
})

var _ = subject("offsets", func(s *script) {
	s.given(putTopic, putGroup(), send, send, send)
	s.ask("none, in a young queue", offset)
	s.ask("none, and no zero in its place", offset.with("setZeroIfNotFound=false")).is(QueryNotFound)
	s.ask("none, in an empty queue", offset.with("queueId=1")).codes("a group's start", QueryNotFound, Success)
	s.ask("of an unknown topic", offset.with("topic=$unknown")).is(QueryNotFound)
	s.ask("of an unknown group", offset.with("consumerGroup=$unknown"))
	s.ask("commit", commit.with("commitOffset=2"))
	s.ask("read it", offset)
	s.ask("commit backwards", commit)
	s.ask("read that", offset)
	s.ask("commit beyond the end", commit.with("commitOffset=5000")).codes("positions from another history", Success, InvalidParameter)
	s.ask("commit a negative one", commit.with("commitOffset=-1")).senseless()
	s.ask("commit none", commit.with("-commitOffset")).is(InvalidParameter)
	s.ask("commit to an unknown topic", commit.with("topic=$unknown")).is(TopicNotExist)
	s.ask("commit to no such queue", commit.with("queueId=9")).senseless()
	s.ask("commit for a new group", commit.with("consumerGroup=$new")).codes("unknown consumer groups", GroupNotExist, Success)
	s.given(joins("$c", "*").replacing("$g", "$member"))
	s.ask("none, for a member that wants no zero", offset.with("consumerGroup=$member", "setZeroIfNotFound=false")).codes("a group's start", QueryNotFound, Success)
})

var _ = subject("a broadcasting member's start", func(s *script) {
	s.given(putTopic, joins("$c", "*").replacing("CLUSTERING", "BROADCASTING"), send, send)
	s.ask("it asks for the end, to begin there", maxOffset).differs("a group's start", "offset: 2 | 0")
	s.connect().ask("another client asks", maxOffset)
})

var _ = subject("resets", func(s *script) {
	reset := req(ResetOffset, "topic=$t", "group=$g", "timestamp=0", "isForce=true", "queueId=-1")
	s.given(putTopic, putGroup(), send, send, send, commit.with("commitOffset=2"))
	s.ask("to the start", reset)
	s.ask("it has moved", offset)
	s.ask("to the end", reset.with("timestamp=-1"))
	s.ask("to a time to come", reset.with("timestamp="+in(time.Hour)))
	s.ask("to a time in another century", reset.with("timestamp=9"+future)).senseless()
	s.ask("one queue to an offset", reset.with("queueId=0", "offset=1"))
	s.ask("a pull is sent there", pull.with("queueOffset=3")).is(PullOffsetMoved)
	s.ask("not forwards unless forced", reset.with("timestamp=-1", "isForce=false")).differs("resets", "*/0: 3 | 1")
	s.ask("beyond the end", reset.with("queueId=0", "offset=9")).codes("codes of refusals", SystemError, InvalidParameter)
	s.ask("an unknown topic", reset.with("topic=$unknown")).is(TopicNotExist)
	s.ask("an unknown group", reset.with("group=$unknown")).is(GroupNotExist)

	s.given(putGroup().replacing("$g", "$from"), putGroup().replacing("$g", "$to"), commit.with("consumerGroup=$from"))
	s.ask("clone", req(CloneOffsets, "srcGroup=$from", "destGroup=$to", "topic=$t", "offline=true"))
	s.ask("the clone's offset", offset.with("consumerGroup=$to"))

	s.given(joins("$c", "*").replacing("CLUSTERING", "BROADCASTING").replacing("$g", "$all"))
	s.ask("a broadcasting group", reset.with("group=$all"))
})

var _ = subject("progress", func(s *script) {
	const retries = "*.%RETRY%$g/broker-a/0.*: - | 0"
	progress := req(GetConsumeStats, "consumerGroup=$g")
	s.given(putTopic, putGroup(), send, send, send.with("queueId=1"))
	s.ask("of a group without offsets", progress).differs("figures", retries, "body.offsetTable: {} | -")
	s.given(commit, commit.with("queueId=1", "commitOffset=0"))
	s.ask("of a group", progress).differs("figures", retries)
	s.ask("on one topic", progress.with("topic=$t"))
	s.ask("on an unknown topic", progress.with("topic=$unknown"))
	s.ask("of an unknown group", progress.with("consumerGroup=$unknown"))
	s.ask("of all groups", req(GetAllConsumeStats, "isOrder=false")).only("*$*").differs("figures", retries, "*/0.pullOffset: 0 | 1")
	s.ask("on ordered topics", req(GetAllConsumeStats, "isOrder=true")).only("*$*").differs("fields left out", "*.$g: [] | -")
	s.ask("who reads a topic", req(GetTopicConsumers, "topic=$t"))
	s.ask("who reads an unknown one", req(GetTopicConsumers, "topic=$unknown"))
	s.ask("what a group reads", req(GetGroupTopics, "group=$g")).differs("fields left out", "body.brokerAddr: <broker> | -")
	s.ask("what an unknown one reads", req(GetGroupTopics, "group=$unknown")).differs("fields left out", "body.brokerAddr: <broker> | -")
	s.ask("the times that it has reached", req(GetConsumeTimeSpans, "topic=$t", "group=$g")).differs("fields left out", "*TimeStampStr: * | -")
	s.ask("the times of an unknown topic", req(GetConsumeTimeSpans, "topic=$unknown", "group=$g")).is(TopicNotExist)
})
