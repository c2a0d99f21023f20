package fsm

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&StoreOnce{}, func(t *rapid.T, _ *replica) Command {
		return once(testTopics[0], 0, rapid.SampledFrom([]string{"k1", "k2"}).Draw(t, "key"), drawClient(t))
	})
}

func once(topic string, queue int32, key, body string) *StoreOnce {
	return &StoreOnce{Topic: topic, Queue: queue, UniqueKey: key, Note: int64(len(body)), Command: Encode(appendOf(topic, queue, body))}
}

func dedupTopic(name string) *PutTopic {
	command := topicWith(name, 2)
	command.Topic.DedupWindow = time.Minute
	return command
}

func TestRepeatWithinTheWindowGetsTheFirstResult(t *testing.T) {
	r := newReplica(t)
	r.do(dedupTopic("T"), dedupTopic("U"), appendOf("T", 0, "earlier"))
	var first, repeat StoredOnce
	require.NoError(t, r.try(once("T", 0, "k", "first"), &first))
	r.save()
	r.restart()
	r.clock += 59_999
	require.NoError(t, r.try(once("T", 0, "k", "repeat"), &repeat))
	require.Equal(t, first, repeat)

	r.do(once("T", 1, "k", "other queue"), once("U", 0, "k", "other topic"))
	r.clock++
	r.do(once("T", 0, "k", "late"), once("T", 0, "k", "repeat of late"))
	require.Equal(t, []string{"earlier", "first", "late"}, r.bodies("T", 0))
	require.Equal(t, []string{"other queue"}, r.bodies("T", 1))

	r.do(&DeleteTopic{"T"}, dedupTopic("T"), once("T", 0, "k", "namesake"), once("U", 0, "k", "repeat"))
	require.Equal(t, []string{"namesake"}, r.bodies("T", 0))
	require.Equal(t, []string{"other topic"}, r.bodies("U", 0))
}

func TestOldestSendIsForgottenAtTheLimit(t *testing.T) {
	var table dedupTable
	id := func(i int) sendID { return (&StoreOnce{UniqueKey: strconv.Itoa(i)}).id() }
	for i := range maxRememberedSends + 1 {
		table.remember(&rememberedSend{id: id(i), expires: 2}, 1)
	}
	require.Len(t, table.byID, maxRememberedSends)
	require.Nil(t, table.byID[id(0)])
	require.NotNil(t, table.byID[id(1)])

	table.remember(&rememberedSend{expires: 3}, 2)
	require.Len(t, table.sends, 1)
}
