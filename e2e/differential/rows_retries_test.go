//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var _ = subject("retries", func(s *script) {
	retries, dead := pull.with("topic=%RETRY%$g"), pull.with("topic=%DLQ%$g")
	s.given(putTopic, putGroup())
	sent := s.ask("a message", send.with("flag=7", props("TAGS=a", "KEYS=k", "colour=red")))
	back := req(SendMessageBack, "group=$g", "offset="+sent.at(), "delayLevel=0", "originMsgId="+uniqueKey, "originTopic=$t", "unitMode=false", "maxReconsumeTimes=1")
	s.ask("send it back", back)
	again := s.await("it comes again", retries, "code: 0")
	s.ask("send that back", back.with("offset="+again.at()))
	s.await("it is a dead letter", dead, "code: 0")
	s.ask("give up at once", back.with("delayLevel=-1"))
	s.ask("that is one too", dead.with("queueOffset=1"))
	s.ask("the retry topic", topicNamed.with("topic=%RETRY%$g"))
	s.ask("the dead letters' topic", topicNamed.with("topic=%DLQ%$g"))
	s.ask("no message there", back.with("offset=999999999")).is(SystemError)
	s.ask("a bad group name", back.with("group=$a b")).codes("codes of refusals", GroupNotExist, InvalidParameter)

	resend := send.with("topic=%RETRY%$g", "reconsumeTimes=1", "maxReconsumeTimes=2", props("RETRY_TOPIC=$t", "RECONSUME_TIME=1", "MAX_RECONSUME_TIMES=2", "DELAY=3"))
	s.ask("a client's own retry", resend).only()
	s.await("that comes again", retries.with("queueOffset=1"), "code: 0")
	s.ask("a client's last retry", resend.with("reconsumeTimes=3"))
	s.ask("that is a dead letter", dead.with("queueOffset=2"))
})
