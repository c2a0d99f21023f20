//go:build java

package java

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// storedSettings sets what the tool can set, and reads it back. The tool runs in the folder home.
func (m *mqadmin) storedSettings(module, home string) {
	m.expect("updateTopic -c . -t ordered -r 2 -w 2 -o true", "success.*success.*set cluster orderConf")
	m.expect("updateTopic -b BROKER -t ordered -r 4 -w 4 -o true", "set broker orderConf")
	m.expect("updateOrderConf -m get -t ordered", `orderConf=\[(broker-a:4;broker-b:2|broker-b:2;broker-a:4)\]`)
	m.expect("updateOrderConf -m delete -t ordered", "success")
	m.expect("updateKvConfig -s s -k a -v b", "success")
	m.expect("updateSubGroup -c . -g quiet -a false -w 3", "success.*success")
	m.expect("getConsumerConfig -g quiet", `whichBrokerWhenConsumeSlowly *= *3.*notifyConsumerIdsChangedEnable *= *false`)
	m.expect("allocateMQ -t ordered -i 10.0.0.1,10.0.0.2", "broker-b")
	m.expect("exportConfigs -c . -f .", "success")
	wanted := []string{`"order":\s*true`, `"notifyConsumerIdsChangedEnable":\s*false`}
	if module == "v5" {
		m.expect("updateTopic -c . -t typed -a +reserve.time=48,+queue.type=SimpleCQ,+cleanup.policy=DELETE,+message.type=FIFO", "success.*success")
		m.expect("updateTopic -c . -t typed -a +cleanup.policy=COMPACTION", "Exception.*not compacted")
		m.expect(`updateSubGroup -c . -g patient -o true -p {"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":700}}`, "success.*success")
		m.expect("getConsumerConfig -g patient", `consumeMessageOrderly *= *true.*initial=700`)
		m.expect("updateSubGroup -b BROKER -g patient --attributes +priority.factor=50", "Exception.*priority and lite topics")
		wanted = append(wanted, `"reserve.time":\s*"48"`, `"queue.type":\s*"SimpleCQ"`, `"cleanup.policy":\s*"DELETE"`, `"message.type":\s*"FIFO"`)
	}
	m.expect("exportMetadata -b BROKER -t -f .", "success")
	m.expect("exportMetadata -b BROKER -g -f .", "success")
	var exported []byte
	for _, name := range []string{"topic.json", "subscriptionGroup.json"} {
		text, err := os.ReadFile(filepath.Join(home, name))
		require.NoError(m.t, err)
		exported = append(exported, text...)
	}
	for _, pattern := range wanted {
		require.Regexp(m.t, pattern, string(exported))
	}
}
