package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

func changeAttributes(topic *fsm.Topic, list string) error {
	changes, err := admin.ParseAttributeChanges(list)
	if err == nil {
		err = admin.SetAttributes(topic, changes)
	}
	if err == nil {
		err = core.CheckTopic(*topic)
	}
	return err
}

func TestAttributesReadBackAsTheyWereGiven(t *testing.T) {
	topic := core.NewTopic("T", 1)
	for _, step := range []struct {
		changes   string
		retention time.Duration
		want      map[string]string
	}{
		{"+reserve.time=48,+queue.type=SimpleCQ,+cleanup.policy=DELETE", 48 * time.Hour,
			map[string]string{"reserve.time": "48", "queue.type": "SimpleCQ", "cleanup.policy": "DELETE"}},
		{"-queue.type,-cleanup.policy,+reserve.time=-1", 0, map[string]string{"reserve.time": "-1"}},
		{"+retention=2h,-reserve.time", 2 * time.Hour, map[string]string{"retention": "2h0m0s"}},
		{"-retention,+reserve.time=3,+message.type=DELAY", 3 * time.Hour, map[string]string{"reserve.time": "3", "message.type": "DELAY"}},
		{"-reserve.time,-message.type", 0, map[string]string{}},
	} {
		require.NoError(t, changeAttributes(&topic, step.changes))
		require.Equal(t, step.want, admin.Attributes(topic), step.changes)
		require.Equal(t, step.retention, topic.Retention, step.changes)
	}
	require.NoError(t, changeAttributes(&topic, "+reserve.time=1"))
	topic.Retention = 90 * time.Minute // as `raftmq topic update` does
	require.Equal(t, map[string]string{"retention": "1h30m0s"}, admin.Attributes(topic))
}

func TestAttributesThatCannotBeHonouredAreRefused(t *testing.T) {
	for _, changes := range []string{
		"+colour=red", "+retention=soon", "+retention=1ms", "+retention=-1h", "+retention", "-retention=1h", "+dedup.window=forever",
		"+queue.type=BatchCQ", "+cleanup.policy=COMPACTION", "+message.type=LITE", "+message.type=fifo", "+lite.topic.expiration=5",
		"+reserve.time=-2", "+reserve.time=2d", "+reserve.time=9223372036854775807", "+reserve.time=1,+retention=2h",
		"+retention=1h,+retention=2h", "+retention=1h,-retention",
	} {
		topic := core.NewTopic("T", 1)
		require.Equal(t, core.Invalid, core.KindOf(changeAttributes(&topic, changes)), changes)
	}
}

func FuzzAttributesSurviveAnExport(f *testing.F) {
	f.Add("+reserve.time=48,+queue.type=SimpleCQ,-message.type")
	f.Add("retention=forever, +dedup.window=90s")
	f.Fuzz(func(t *testing.T, changes string) {
		topic, imported := core.NewTopic("T", 1), core.NewTopic("T", 1)
		if changeAttributes(&topic, changes) == nil {
			require.NoError(t, admin.SetAttributes(&imported, admin.Attributes(topic)))
			require.Equal(t, topic, imported)
		}
	})
}
