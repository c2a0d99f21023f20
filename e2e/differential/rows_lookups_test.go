//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var _ = subject("lookups", func(s *script) {
	const otherKey = "0A0000010001000000000000000000BB"
	s.given(putTopic, putTopic.with("topic=$other"))
	first := s.ask("first", send.with(props("KEYS=k one", "TAGS=a")))
	s.ask("second", send.with(props("KEYS=k", "UNIQ_KEY="+otherKey)))
	s.ask("by a key", byKey.with("key=one"))
	s.ask("by a key that two have", byKey).only("*.queueOffset").differs("lookups by key", "message[0].queueOffset: 0 | 1", "message[1].queueOffset: 1 | 0")
	s.ask("at most one", byKey.with("maxNum=1")).only("*.queueOffset")
	s.ask("by the unique key", byKey.with("key="+otherKey, "_UNIQUE_KEY_QUERY=true"))
	s.ask("by that index", byKey.with("key="+otherKey, "indexType=U")).only("*.queueOffset")
	s.ask("by the unique key as a key", byKey.with("key="+otherKey)).only("*.queueOffset")
	s.ask("by a tag", byKey.with("key=a", "indexType=T")).codes("lookups by key", Success, InvalidParameter)
	s.ask("an unknown key", byKey.with("key=none")).is(QueryNotFound)
	s.ask("an unknown topic", byKey.with("topic=$unknown")).is(QueryNotFound)
	s.ask("too early", byKey.with("endTimestamp=1000")).is(QueryNotFound)
	s.ask("no key", byKey.with("-key")).codes("codes of refusals", QueryNotFound, InvalidParameter)
	s.ask("none wanted", byKey.with("maxNum=0")).codes("codes of refusals", QueryNotFound, InvalidParameter)

	view := req(ViewMessage, "topic=$t", "offset="+first.at())
	s.ask("by its place", view)
	s.ask("without its topic", view.with("-topic")).only("*.queueOffset")
	s.ask("under another topic", view.with("topic=$other")).codes("senseless requests", Success, SystemError)
	s.ask("no message there", view.with("offset=999999999")).is(SystemError)
})
