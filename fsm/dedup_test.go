package fsm

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&StoreOnce{}, func(t *rapid.T, _ *replica) Command {
		return once(drawTopic(t), 0, rapid.SampledFrom([]string{"k1", "k2"}).Draw(t, "key"), drawClient(t))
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

func TestWithdrawnMessageCanBeSentAnew(t *testing.T) {
	r := newReplica(t)
	r.do(dedupTopic("T"), topicWith("given-up", 1))
	park := func(key string, command Command) Parked {
		var stored StoredOnce
		require.NoError(t, r.try(&StoreOnce{Topic: "T", UniqueKey: key, Command: Encode(command)}, &stored))
		return Parked{Due: r.clock + 1, ID: stored.LogOffsets[0], At: stored.LogOffsets[0]}
	}
	half := &Prepare{Record: scheduleOf("T", 0, "x").Record}
	r.do(
		&Decide{Half: park("committed", half).ID, Record: appendOf("T", 0, "first").Records},
		&Decide{Half: park("rolled back", half).ID},
		&Decide{Half: park("given up", half).ID, Record: appendOf("given-up", 0, "x").Records},
		&CancelTimer{park("recalled", scheduleOf("T", r.clock+1, "x"))},
	)
	r.save()
	r.restart()
	for _, key := range slices.Repeat([]string{"committed", "rolled back", "given up", "recalled"}, 2) {
		r.do(once("T", 0, key, key))
	}
	require.Equal(t, []string{"first", "rolled back", "given up", "recalled"}, r.bodies("T", 0))
}
