//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var (
	topicNamed  = req(GetTopicConfig, "topic=$t", "lo=false")
	deleteTopic = req(DeleteTopic, "topic=$t")
)

var _ = subject("topics", func(s *script) {
	s.ask("an unknown topic", topicNamed).is(TopicNotExist)
	s.ask("create", putTopic)
	s.ask("read it back", topicNamed)
	s.ask("create it again", putTopic)
	s.ask("change it", putTopic.with("readQueueNums=4", "writeQueueNums=3", "perm=4", "topicSysFlag=1"))
	s.ask("read the change", topicNamed)
	s.ask("ordered", putTopic.with("order=true"))
	s.ask("read the order", topicNamed)
	s.ask("several tags", putTopic.with("topic=$tags", "topicFilterType=MULTI_TAG")).senseless()
	s.given(deleteTopic.with("topic=$tags"))
	s.ask("create two", req(PutTopics).withBody(`{"topicConfigList":[
		{"topicName":"$a","readQueueNums":1,"writeQueueNums":1,"perm":6},
		{"topicName":"$b","readQueueNums":2,"writeQueueNums":2,"perm":2,"order":true,"attributes":{"+message.type":"FIFO"}}]}`))
	s.ask("all of them", req(GetTopicConfigs)).only("*$*")
	s.ask("a page of them", req(GetTopicConfigs, "topicSeq=0", "maxTopicNum=1", "dataVersion=")).only("body.dataVersion*", "total*").namesOnly()
	s.ask("delete", deleteTopic)
	s.ask("it is gone", topicNamed).is(TopicNotExist)
	s.ask("delete it again", deleteTopic)
})

var _ = subject("bad topics", func(s *script) {
	s.ask("no name", putTopic.with("-topic")).malformed()
	s.ask("an empty name", putTopic.with("topic=")).is(InvalidParameter)
	s.ask("a dot", putTopic.with("topic=$a.b")).is(InvalidParameter)
	s.ask("a long name", putTopic.with("topic=$"+long(119))).is(InvalidParameter)
	s.ask("the longest name", putTopic.with("topic=$"+long(118)))
	s.ask("a system topic", putTopic.with("topic=SCHEDULE_TOPIC_XXXX")).codes("codes of refusals", InvalidParameter, NoPermission)
	s.ask("no number", putTopic.with("readQueueNums=many")).malformed()
	s.ask("no queues", putTopic.with("topic=$none", "readQueueNums=0", "writeQueueNums=0")).senseless()
	s.ask("no queues to write", putTopic.with("topic=$drained", "writeQueueNums=0"))
	s.ask("negative queues", putTopic.with("topic=$negative", "readQueueNums=-1")).senseless()
	s.ask("more to write than to read", putTopic.with("topic=$uneven", "writeQueueNums=4"))
	s.ask("very many queues", putTopic.with("topic=$many", "readQueueNums=5000", "writeQueueNums=5000"))
	s.ask("no permission", putTopic.with("topic=$closed", "perm=0"))
	s.ask("an unknown permission", putTopic.with("topic=$perm", "perm=64")).senseless()
	s.ask("an unknown filter type", putTopic.with("topicFilterType=SOME")).malformed()
	s.ask("a list with a bad name", req(PutTopics).withBody(`{"topicConfigList":[
		{"topicName":"$good","readQueueNums":1,"writeQueueNums":1,"perm":6},{"topicName":"$not good","readQueueNums":1,"writeQueueNums":1,"perm":6}]}`)).is(InvalidParameter)
	s.ask("leaves no topic behind", topicNamed.with("topic=$good")).is(TopicNotExist)
	s.ask("delete a system topic", deleteTopic.with("topic=SCHEDULE_TOPIC_XXXX")).codes("codes of refusals", InvalidParameter, NoPermission)
	s.ask("delete no name", deleteTopic.with("topic=")).is(InvalidParameter)
})

var _ = subject("attributes", func(s *script) {
	for i, attribute := range []string{"+message.type=FIFO", "+reserve.time=48", "+queue.type=SimpleCQ", "+cleanup.policy=DELETE"} {
		topic := "topic=$" + long(i+1)
		s.ask(attribute, putTopic.with(topic, "attributes="+attribute))
		s.ask("read "+attribute, topicNamed.with(topic)).only("body.attributes*")
	}
	s.ask("remove one", putTopic.with("topic=$x", "attributes=-message.type"))
	s.ask("it is removed", topicNamed.with("topic=$x")).only("body.attributes*")
	s.ask("an unknown one", putTopic.with("attributes=+colour=red")).malformed()
	s.ask("an unknown type", putTopic.with("attributes=+message.type=FAST")).malformed()
	s.ask("compaction", putTopic.with("topic=$compact", "attributes=+cleanup.policy=COMPACTION")).codes("missing features", Success, InvalidParameter)
	s.ask("batch queues", putTopic.with("topic=$batch", "attributes=+queue.type=BatchCQ")).codes("missing features", Success, InvalidParameter)
	s.ask("priorities", putTopic.with("topic=$priority", "attributes=+message.type=PRIORITY")).codes("missing features", Success, InvalidParameter)
	s.ask("no sign", putTopic.with("attributes=message.type=FIFO")).codes("attributes", SystemError, Success)
	s.ask("remove one that is not set", putTopic.with("topic=$x", "attributes=-reserve.time")).codes("attributes", SystemError, Success)
	s.ask("raftmq's own", putTopic.with("attributes=+retention=12h,+dedup.window=1m")).codes("raftmq's own", SystemError, Success)
})

var _ = subject("changed topics", func(s *script) {
	s.given(putTopic, putGroup(), send, send.with("queueId=1"), commit)
	s.ask("fewer queues", putTopic.with("readQueueNums=1", "writeQueueNums=1"))
	s.ask("the message of a removed queue", pull.with("queueId=1")).codes("fewer read queues", InvalidParameter, Success)
	s.given(deleteTopic, putTopic)
	s.ask("a namesake is empty", maxOffset)
	s.ask("and has no offsets", offset.with("setZeroIfNotFound=false")).codes("a group's start", QueryNotFound, Success)
})
