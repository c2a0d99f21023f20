//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

func half(more ...string) request {
	return send.with("sysFlag=4", "bornTimestamp="+in(0), props(append([]string{"TRAN_MSG=true", "PGROUP=$p"}, more...)...))
}

func commits(sent *row) request {
	return req(EndTransaction, "producerGroup=$p", "topic=$t", "commitLogOffset="+sent.at(), "tranStateTableOffset="+sent.field("queueOffset"),
		"commitOrRollback=8", "fromTransactionCheck=false", "msgId="+uniqueKey, "transactionId="+uniqueKey)
}

var _ = subject("transactions", func(s *script) {
	const immune, sameID = "CHECK_IMMUNITY_TIME_IN_SECONDS=3600", "*.__transactionId__: " + uniqueKey + " | -"
	// This comes first, since RocketMQ's checks may wait for a minute behind other verdicts.
	producer := s.connect()
	producer.given(putTopic, produces.replacing("$p", "$asked"))
	producer.ask("a half without a verdict", half("PGROUP=$asked").with("topic=$checked")).only()
	check := producer.pushed("the producer is asked", CheckTransactionState).differs("transactions",
		"topic: RMQ_SYS_TRANS_HALF_TOPIC | $checked", "*.sysFlag: 0 | 4", "*.queueOffset: * | 0", sameID,
		"*commitLogOffset: <offset> | <a half without a verdict>", "offsetMsgId: <broker> <offset> | <broker> <a half without a verdict>")
	producer.ask("it answers", commits(check).with("producerGroup=$asked", "topic=$checked", "fromTransactionCheck=true",
		"tranStateTableOffset="+check.field("tranStateTableOffset")))
	s.ask("that is there", pull.with("topic=$checked")).differs("transactions",
		sameID, "*.TRANSACTION_CHECK_TIMES: 1 | -", "*.preparedOffset: <offset> | <a half without a verdict>")

	first := s.ask("a half", half(immune, "TAGS=a")).differs("transactions", "queueOffset: * | 0")
	s.ask("it is hidden", pull).is(PullNotFound)
	s.ask("another group's verdict", commits(first).with("producerGroup=$other")).codes("codes of refusals", SystemError, IllegalOperation)
	s.ask("commit", commits(first))
	s.ask("it is there", pull).differs("transactions", sameID, "*.CHECK_IMMUNITY_TIME_IN_SECONDS: 3600 | -")
	s.ask("commit again", commits(first)).codes("a second verdict", Success, IllegalOperation)
	s.ask("how often it is there", maxOffset).differs("a second verdict", "offset: 2 | 1")

	second := s.ask("another half", half(immune).with("queueId=1")).differs("transactions", "queueOffset: * | 0")
	s.ask("roll back", commits(second).with("commitOrRollback=12"))
	s.ask("it stays hidden", pull.with("queueId=1")).is(PullNotFound)
	s.ask("no half there", commits(second).with("commitLogOffset=999999999")).codes("codes of refusals", SystemError, IllegalOperation)
	s.ask("no verdict", commits(second).with("commitOrRollback=5")).malformed()
	late := s.ask("a half from long ago", half("CHECK_IMMUNITY_TIME_IN_SECONDS=1").with("bornTimestamp="+bornTime)).only()
	s.ask("a verdict after its immunity", commits(late)).codes("a check immunity", IllegalOperation, Success)

	s.ask("a dot in the group", half(immune, "PGROUP=$order.service")).only()
	s.ask("a long immunity", half("CHECK_IMMUNITY_TIME_IN_SECONDS=300000")).only()
	s.ask("with a delay", half(immune, "DELAY=5")).only()
	s.ask("with a timer", half(immune, "TIMER_DELAY_SEC=3600")).only()
	s.ask("resume an unknown one", req(ResumeChecks, "topic=$t", "msgId=7F00000100002A9F000000003B9AC9FF")).is(SystemError)
})
