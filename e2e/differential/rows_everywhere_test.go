//go:build java

package differential

import "slices"

// everywhere are the differences that too many rows have for each to name them.
var everywhere = slices.Concat(
	pins("properties", "message[*].__CRC32#: - | <checksum>", "message[*].TRACE_ON: true | -"),
	pins("delayed and retried messages",
		"message[*].DELAY: * | -", "message[*].TIMER_DELAY_*: * | -", "message[*].REAL_TOPIC: * | -", "message[*].REAL_QID: * | -",
		"message[*].TIMER_ENQUEUE_MS: * | -", "message[*].TIMER_DEQUEUE_MS: <time> | -", "message[*].TIMER_OUT_MS: - | <time>",
		"message[*].WAIT: false | true", "message[*].preparedOffset: 0 | <*>"),
	pins("heartbeats", "IS_SUPPORT_HEART_BEAT_V2: true | -", "IS_SUB_CHANGE: true | -"),
	pins("fields left out", "topicSysFlag: 0 | -", "groupSysFlag: 0 | -", "*.enableActingMaster: false | -"),
)

// inRefusals are those of answers that are no success.
var inRefusals = pins("fields left out", "MSG_REGION: DefaultRegion | -", "TRACE_ON: true | -", "forbiddenType: * | -",
	"popTime: 0 | -", "invisibleTime: 0 | -", "reviveQid: <opaque> | -", "restNum: 0 | -",
	"indexLastUpdateTimestamp: 0 | -", "indexLastUpdatePhyoffset: <opaque> | -")
