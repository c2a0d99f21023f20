//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var _ = subject("pulls", func(s *script) {
	s.given(putTopic)
	s.ask("an empty queue", pull).is(PullNotFound)
	s.ask("beyond an empty queue", pull.with("queueOffset=3")).is(PullOffsetMoved)
	s.given(send.with(props("TAGS=a", "n=1")), send.with(props("TAGS=b", "n=2")), send.with(props("n=3")))
	s.ask("all", pull)
	s.ask("a lite pull", pull.as(LitePullMessage).with("queueOffset=2", "sysFlag=20"))
	s.ask("one", pull.with("queueOffset=1", "maxMsgNums=1"))
	s.ask("at most so many bytes", pull.with("maxMsgBytes=300")).only("next*").differs("a pull's `maxMsgBytes`", "nextBeginOffset: 3 | 1")
	s.ask("fewer bytes than a message", pull.with("maxMsgBytes=1")).only("next*").differs("a pull's `maxMsgBytes`", "nextBeginOffset: 3 | 1")
	s.ask("at the end", pull.with("queueOffset=3")).is(PullNotFound)
	s.ask("held at the end", pull.with("queueOffset=3", "sysFlag=6", "suspendTimeoutMillis=100")).is(PullNotFound)
	s.ask("beyond the end", pull.with("queueOffset=9")).is(PullOffsetMoved).differs("positions from another history", "nextBeginOffset: 3 | 0")
	s.ask("before the start", pull.with("queueOffset=-1")).is(PullOffsetMoved)
	s.ask("with a commit", pull.with("queueOffset=2", "sysFlag=5", "commitOffset=2")).only()
	s.ask("it is stored", offset)

	sql := pull.with("expressionType=SQL92")
	s.ask("a tag", pull.with("subscription=b"))
	s.ask("two tags", pull.with("subscription=a || b"))
	s.ask("no tag matches", pull.with("subscription=c")).is(PullRetryImmediately)
	s.ask("an empty filter", pull.with("subscription=")).only("next*", "*.queueOffset")
	s.ask("only separators", pull.with("subscription=||")).is(SubscriptionParseFailed)
	s.ask("SQL", sql.with("subscription=n > 1 AND TAGS IS NOT NULL"))
	s.ask("SQL that nothing matches", sql.with("subscription=n = 9")).is(PullRetryImmediately)
	s.ask("bad SQL", sql.with("subscription=n >")).codes("senseless requests", Success, SubscriptionParseFailed)
	s.ask("an unknown kind of filter", pull.with("expressionType=REGEX")).codes("senseless requests", Success, SubscriptionParseFailed)

	check := req(CheckClientConfig).withBody(`{"clientId":"$c","group":"$g","subscriptionData":{"topic":"$t","expressionType":"SQL92","subString":"n > 1"}}`)
	s.ask("check a filter", check)
	s.ask("check a bad one", check.replacing("> 1", ">")).is(SubscriptionParseFailed)
})

var _ = subject("bad pulls", func(s *script) {
	s.given(putTopic, send, putTopic.with("topic=$writeonly", "perm=2"))
	s.ask("an unknown topic", pull.with("topic=$unknown")).is(TopicNotExist)
	s.ask("no such queue", pull.with("queueId=2")).is(InvalidParameter)
	s.ask("a negative queue", pull.with("queueId=-1")).is(InvalidParameter)
	s.ask("no offset", pull.with("-queueOffset")).malformed()
	s.ask("no messages wanted", pull.with("maxMsgNums=0"))
	s.ask("a write-only topic", pull.with("topic=$writeonly")).is(NoPermission)
	s.ask("a bad group name", pull.with("consumerGroup=$a b")).codes("codes of refusals", GroupNotExist, InvalidParameter)
	s.ask("a dot in a group name", pull.with("consumerGroup=$a.b")).codes("codes of refusals", GroupNotExist, InvalidParameter)
	s.ask("no subscription", pull.with("sysFlag=0")).is(SubscriptionNotExist)
	s.given(putGroup(`"consumeEnable":false`))
	s.ask("a group that may not consume", pull).is(NoPermission)
})

var _ = subject("a recreated topic", func(s *script) {
	s.given(putTopic, send, send, pull, commit.with("commitOffset=2"), deleteTopic, putTopic, send, send, send)
	s.ask("a pull at the old position", pull.with("queueOffset=2")).codes("positions from another history", Success, PullOffsetMoved)
	s.ask("a commit of it", commit.with("commitOffset=2")).codes("positions from another history", Success, InvalidParameter)
})

var _ = subject("members' filters", func(s *script) {
	mine := pull.with("sysFlag=0", "-subscription", "subVersion=5")
	s.given(putTopic, putTopic.with("topic=$other"), send.with(props("TAGS=a")), send.with(props("TAGS=b")), joins("$c", "a"))
	s.ask("the heartbeat's filter", mine).only("next*", "*.TAGS")
	s.ask("a newer one than the broker's", mine.with("subVersion=6")).is(SubscriptionNotLatest)
	s.ask("a topic that it lacks", mine.with("topic=$other")).is(SubscriptionNotExist)
	other := s.connect()
	other.given(joins("$d", "b").replacing(`"subVersion":5`, `"subVersion":6`))
	s.ask("while another member disagrees", mine).only("next*", "*.TAGS").differs("members that disagree", "message[0].TAGS: b | a")
	s.ask("the other's message is a dead letter", topicNamed.with("topic=%DLQ%$g")).codes("members that disagree", TopicNotExist, Success)
	other.given(req(UnregisterClient, "clientID=$d", "consumerGroup=$g"))
	s.ask("after it has left", mine).only("next*", "*.TAGS").differs("members that disagree", "message[0].TAGS: b | a")
})
