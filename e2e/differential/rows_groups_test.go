//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var _ = subject("consumer groups", func(s *script) {
	remove := req(DeleteConsumerGroup, "groupName=$g")
	s.ask("an unknown group", groupNamed.with("group=$unknown")).codes("unknown consumer groups", Success, GroupNotExist)
	s.ask("create", putGroup())
	s.ask("its defaults", groupNamed)
	s.ask("change", putGroup(`"consumeEnable":false,"consumeBroadcastEnable":false,"retryQueueNums":2,"retryMaxTimes":3`))
	s.ask("read the change", groupNamed)
	s.ask("settings for clients", putGroup(`"consumeMessageOrderly":true,"consumeTimeoutMinute":3,"notifyConsumerIdsChangedEnable":false`))
	s.ask("read those", groupNamed)
	s.ask("settings for slaves", putGroup(`"brokerId":1,"whichBrokerWhenConsumeSlowly":2,"consumeFromMinEnable":false,"groupSysFlag":1`))
	s.ask("read these", groupNamed)
	s.ask("listed delays", putGroup(`"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1000,2000]}}`))
	s.ask("read the delays", groupNamed).only("body.groupRetryPolicy*")
	s.ask("growing delays", putGroup(`"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":1000,"max":9000,"multiplier":3}}`))
	s.ask("read the growth", groupNamed).only("body.groupRetryPolicy*")
	s.ask("create two", req(PutConsumerGroups).withBody(`{"groupConfigList":[{"groupName":"$a"},{"groupName":"$b","retryMaxTimes":1}]}`))
	s.ask("all of them", req(GetConsumerGroups)).only("*$a*", "*$b*")

	s.given(putGroup(), putTopic, send, commit)
	s.ask("delete", remove)
	s.ask("its offset stays", offset)
	s.given(putGroup())
	s.ask("delete with its offsets", remove.with("cleanOffset=true"))
	s.ask("its offset is gone", offset.with("setZeroIfNotFound=false")).is(QueryNotFound)
	s.ask("delete an unknown one", remove.with("groupName=$never"))

	s.ask("a bad name", putGroup().replacing("$g", "$a b")).is(InvalidParameter)
	s.ask("a long name", putGroup().replacing("$g", "$"+long(200))).is(InvalidParameter)
	s.ask("no JSON", putGroup().withBody("text")).malformed()
	s.ask("an unknown attribute", putGroup(`"attributes":{"+colour":"red"}`)).malformed()
	s.ask("negative retries", putGroup(`"retryMaxTimes":-1`)).senseless()
	s.ask("no retry queues", putGroup(`"retryQueueNums":0`))
	s.ask("no time to consume", putGroup(`"consumeTimeoutMinute":0`)).senseless()
	s.ask("an empty list of delays", putGroup(`"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[]}}`))
	s.ask("an attribute for priorities", putGroup(`"attributes":{"+priority.factor":"50"}`)).codes("missing features", Success, InvalidParameter)
})

var _ = subject("barred groups", func(s *script) {
	forbid := req(BarGroup, "group=$g", "topic=$t")
	s.given(putTopic, putGroup(), send)
	s.ask("readable at first", forbid)
	s.ask("forbid", forbid.with("readable=false"))
	s.ask("a pull", pull).codes("a barred group", Success, NoPermission)
	s.ask("the groups show it", req(GetConsumerGroups)).only("body.forbiddenTable.$*")
	s.ask("allow", forbid.with("readable=true"))
	s.ask("a pull works again", pull).only()
})
