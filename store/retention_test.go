package store_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// plan returns a plan whose Trim has been through the codec, as it would in a command.
func (n *node) plan(r store.Retention) store.Plan {
	plan, err := n.PlanTrim(context.Background(), r)
	require.NoError(n.t, err)
	encoded := codec.Append(nil, &plan.Trim)
	plan.Trim = store.Trim{}
	require.NoError(n.t, codec.Decode(encoded, &plan.Trim))
	return plan
}

func cutoffAt(now int64) func(time.Duration) int64 {
	return func(age time.Duration) int64 { return now - age.Milliseconds() }
}

// before expires the records that fill numbered below i, whose times are 1 to i.
func before(i int) store.Retention {
	return store.Retention{Cutoff: cutoffAt(int64(i) + 1001), MaxAge: time.Second, Floor: store.NoFloor}
}

func TestRetention(t *testing.T) {
	positions := newNode(t).fill(0, 110)
	opening := func(segment store.LogOffset) (i int) {
		for positions[i].LogOffset < segment*segmentBytes {
			i++
		}
		return i
	}
	change := func(r store.Retention, change func(*store.Retention)) store.Retention { change(&r); return r }
	topicAge := func(age time.Duration) store.Retention {
		return change(before(30), func(r *store.Retention) { r.TopicAge = map[string]time.Duration{"t": age} })
	}

	for name, c := range map[string]struct {
		retention           store.Retention
		segments, unfloored store.LogOffset
		firstKept           int
	}{
		"no limits":           {store.Retention{Cutoff: cutoffAt(1 << 40), Floor: store.NoFloor}, 0, 0, 0},
		"nothing old":         {before(0), 0, 0, 0},
		"part of a segment":   {before(7), 0, 0, 7},
		"two segments":        {before(60), 2, 2, 60},
		"everything":          {before(500), 4, 4, 110},
		"shorter for a topic": {topicAge(950 * time.Millisecond), 3, 3, 80},
		"longer for a topic":  {topicAge(1020 * time.Millisecond), 0, 0, 10},
		"forever for a topic": {topicAge(store.Forever), 0, 0, 0},
		"size":                {store.Retention{MaxBytes: 2 * segmentBytes, Floor: store.NoFloor}, 3, 3, opening(3)},
		"size of one byte":    {store.Retention{MaxBytes: 1, Floor: store.NoFloor}, 4, 4, opening(4)},
		"size with a floor":   {store.Retention{MaxBytes: 1, Floor: segmentBytes + 500}, 1, 4, opening(1)},
		"age with a floor":    {change(before(60), func(r *store.Retention) { r.Floor = 0 }), 0, 2, 60},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.fill(0, 110)
			plan := n.plan(c.retention)
			require.Equal(t, c.firstKept > 0, plan.Moves)
			require.Equal(t, c.unfloored*segmentBytes, plan.WithoutFloor)
			n.Trim(plan.Trim)
			require.Equal(t, c.segments*segmentBytes, n.MinOffset())
			n.requireFilled(c.firstKept, 110)
			require.False(t, n.plan(c.retention).Moves)

			checkpoint := n.stop()
			require.Len(t, n.files("commitlog"), 5-int(c.segments))
			require.NoError(t, os.RemoveAll(n.path("consumequeue")))
			require.NoError(t, os.RemoveAll(n.path("index")))
			n.open(checkpoint)
			n.fill(110, 120)
			n.requireFilled(c.firstKept, 120)
		})
	}
}

func TestTrimNeverMovesBackOrPastTheEnd(t *testing.T) {
	n := newNode(t)
	positions := n.fill(0, 110)
	n.Trim(n.plan(before(60)).Trim)
	n.Trim(store.Trim{MinOffset: -1, Queues: []store.QueueTrim{{Min: 1}, {Topic: 9, Min: 50}, {Queue: 9, Min: 50}}})
	n.requireFilled(60, 110)
	_, err := n.Entries(nil, "t", 0, 29, 1)
	require.ErrorIs(t, err, store.ErrOffsetTooSmall)
	_, err = n.Lookup(positions[59].LogOffset)
	require.ErrorIs(t, err, store.ErrNoRecord)
	_, err = n.RecordAt(0)
	require.ErrorIs(t, err, store.ErrOffsetTooSmall)

	n.Trim(store.Trim{MinOffset: 1 << 40, Queues: []store.QueueTrim{{Min: 1 << 40}}})
	require.Equal(t, store.Bounds{Min: 55, Dispatched: 55, Max: 55}, n.Bounds("t", 0))
	require.EqualValues(t, 4*segmentBytes, n.MinOffset())
}

func TestFilesGoOnlyWhenCheckpointedAndUnpinned(t *testing.T) {
	n := newNode(t)
	n.add(message("unwanted", 0, "x"))
	n.add(message("idle", 0, "x"))
	n.fill(0, 30)
	n.open(n.stop())
	n.fill(30, 110)
	old := n.stop()
	n.open(old)
	all := func() map[string]string { return n.files("commitlog", "consumequeue", "index") }
	want := all()

	n.DeleteTopic("unwanted")
	n.Trim(n.plan(before(62)).Trim)
	n.Checkpointed(old)
	require.Equal(t, want, all())

	release := n.Pin()
	n.Checkpointed(n.Checkpoint())
	require.Equal(t, want, all())
	follower := newNode(t)
	follower.stageFrom(n, old)

	release()
	release()
	require.Len(t, n.files("commitlog"), 3)
	require.Len(t, n.files("consumequeue"), 2)
	require.Len(t, n.files("index"), 1)
	_, _, err := n.ReadLog(nil, 0, old.ConfirmOffset, 1)
	require.ErrorIs(t, err, store.ErrOffsetTooSmall)
	n.requireFilled(60, 110)
}

func TestAFollowerBehindTheMinimumConverges(t *testing.T) {
	leader, n := newNode(t), newNode(t)
	leader.fill(0, 110)
	n.fill(0, 10)
	leader.Trim(leader.plan(before(60)).Trim)
	target := leader.Checkpoint()
	leader.Checkpointed(target)

	require.Equal(t, target.ConfirmOffset-target.MinOffset, n.stageFrom(leader, target))
	require.NoError(t, n.Restore(target))
	n.requireFilled(60, 110)
	require.Equal(t, leader.digest(target), n.digest(target))
	require.Equal(t, leader.stop(), n.stop())
	require.Equal(t, leader.files("commitlog"), n.files("commitlog"))
	require.Equal(t, leader.replicated()[firstQueueFile][30*20:], n.replicated()[firstQueueFile][30*20:])
}

func TestRetentionPassesDamage(t *testing.T) {
	n := newNode(t)
	n.fill(0, 110)
	checkpoint := n.stop()
	require.NoError(t, os.Remove(n.segment(1)))
	n.open(checkpoint)
	n.Trim(n.plan(before(90)).Trim)
	n.Checkpointed(n.Checkpoint())
	require.Empty(t, n.Damaged())
	n.requireFilled(90, 110)
}
