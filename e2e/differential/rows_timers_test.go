//go:build java

package differential

import (
	"fmt"
	"time"

	. "github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func in(d time.Duration) string { return fmt.Sprint(time.Now().Add(d).UnixMilli()) }

var _ = subject("timers", func(s *script) {
	s.given(putTopic)
	for i, delay := range []string{"DELAY=1", "TIMER_DELAY_SEC=1", "TIMER_DELAY_MS=1000", "DELAY=0", "TIMER_DELIVER_MS=" + bornTime} {
		s.ask(delay, send.with(props(delay, "TAGS=a"))).only("queueId", "transactionId")
		s.await(delay+" arrives", pull.with(fmt.Sprint("queueOffset=", i)), "code: 0")
	}
	waiting := send.with("queueId=1")
	s.ask("a level beyond the last", waiting.with(props("DELAY=99"))).only()
	s.ask("a week ahead", waiting.with(props("TIMER_DELIVER_MS="+in(7*24*time.Hour)))).codes("timers", MessageIllegal, Success)
	s.ask("two years ahead", waiting.with(props("TIMER_DELAY_SEC=63000000"))).is(MessageIllegal)
	s.ask("no number", waiting.with(props("TIMER_DELAY_SEC=soon"))).is(MessageIllegal)
	s.ask("no level", waiting.with(props("DELAY=soon"))).codes("malformed requests", SystemError, MessageIllegal)
	s.ask("none has arrived", maxOffset.with("queueId=1"))
})

var _ = subject("timers that were used before", func(s *script) {
	s.given(putTopic)
	s.given(send.with(props("DELAY=1")))
	got := s.await("a delayed message", pull, "code: 0")
	s.given(send.with("properties=" + string(record.Record(got.Body).Properties().With("TIMER_DELAY_SEC", "3600"))).withBody("sent on"))
	s.given(send.with(props("DELAY=1")).withBody("later"))
	s.await("what comes next", pull.with("queueOffset=1", "maxMsgNums=1"), "code: 0").only("*.body").
		differs("delayed and retried messages", "message[0].body: sent on | later")
	s.ask("a batch whose messages have delays", batch(properties("DELAY=5")).with("e=1")).only()
	s.ask("what has arrived of it", maxOffset.with("queueId=1")).differs("delays in a batch", "offset: 1 | 0")
})

var _ = subject("recalls", func(s *script) {
	s.given(putTopic, putTopic.with("topic=$other"), send.with(props("TIMER_DELAY_SEC=3600")))
	sent := s.ask("a timer", send.with(props("TIMER_DELIVER_MS="+in(time.Hour), "KEYS=k"))).differs("timers", "queueOffset: * | 0")
	s.ask("find it by its key", byKey).is(QueryNotFound).codes("messages that wait", QueryNotFound, Success)
	s.ask("find it by its id", req(ViewMessage, "offset="+sent.at())).differs("messages that wait",
		"*.topic: rmq_sys_wheel_timer | $t", "*.RAFTMQ_STATE: - | delayed", "*.queueOffset: * | 9223372036854775807", "*.sysFlag: 0 | 4")
	recall := req(RecallMessage, "producerGroup=$p", "topic=$t", "recallHandle="+sent.field("recallHandle"), "bname=broker-a")
	s.ask("under another topic", recall.with("topic=$other")).is(IllegalOperation)
	s.ask("under an unknown topic", recall.with("topic=$unknown")).is(TopicNotExist)
	s.ask("a bad handle", recall.with("recallHandle=text")).is(IllegalOperation)
	s.ask("recall it", recall).differs("fields left out", "MSG_REGION: DefaultRegion | -")
	s.ask("recall it again", recall).codes("recall", Success, IllegalOperation)
})
