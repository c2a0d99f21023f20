package store_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

func TestAFollowerCopiesOnlyWhatItLacks(t *testing.T) {
	for _, had := range []int{0, 1, 60, 149, 150} {
		for _, how := range []string{"Restore", "Open"} {
			t.Run(fmt.Sprint(how, " with ", had), func(t *testing.T) {
				leader, n := newNode(t), newNode(t)
				leader.fill(0, 150)
				n.fill(0, had)
				target := leader.Checkpoint()
				require.Equal(t, target.ConfirmOffset-n.ConfirmOffset(), n.stageFrom(leader, target))
				n.requireFilled(0, had)

				if how == "Restore" {
					require.NoError(t, n.Restore(target))
				} else {
					require.NoError(t, n.Close())
					n.open(target)
				}
				n.requireFilled(0, 150)
				n.now = leader.now
				n.fill(150, 180)
				leader.fill(150, 180)
				require.Equal(t, leader.stop(), n.stop())
				require.Equal(t, leader.replicated(), n.replicated())
				require.Empty(t, n.files("staging"))
			})
		}
	}
}

func TestStagedHistorySurvivesRestartsAndTornTails(t *testing.T) {
	leader, n := newNode(t), newNode(t)
	positions := leader.fill(0, 150)
	target := leader.Checkpoint()
	n.fill(0, 5)
	own := n.stop()

	for _, staged := range []int{10, 90} { // within its own segment, and beyond
		n.open(own)
		end := positions[staged].LogOffset
		from, _ := n.Missing(target)
		leader.copyLog(store.Range{From: from, To: end}, n.Stage)
		require.NoError(t, n.Close())
		require.NoError(t, flipBit(int64(end%segmentBytes)-30)(n.path("staging", disk.Name(int64(end-end%segmentBytes))+".part")))

		n.open(own)
		from, _ = n.Missing(target)
		require.Equal(t, positions[staged-1].LogOffset, from)
		n.requireFilled(0, 5)
		require.NoError(t, n.Close())
	}
	n.open(own)
	n.stageFrom(leader, target)
	require.NoError(t, n.Restore(target))
	n.requireFilled(0, 150)
}

func TestRestoreWithoutTheHistoryChangesNothing(t *testing.T) {
	leader, n := newNode(t), newNode(t)
	positions := leader.fill(0, 100)
	n.fill(0, 10)
	require.ErrorContains(t, n.Restore(leader.Checkpoint()), "have not been staged")

	from := positions[30].LogOffset
	chunk, _, err := leader.ReadLog(nil, from, leader.ConfirmOffset(), 1)
	require.NoError(t, err)
	_, err = n.Stage(from, chunk)
	require.ErrorContains(t, err, "the bytes before it are missing")
	_, err = n.Stage(n.ConfirmOffset(), chunk)
	require.ErrorIs(t, err, store.ErrCorrupt)

	n.fill(10, 20)
	n.requireFilled(0, 20)
	require.Empty(t, n.files("staging"))
}

func TestStagingRunsAlongsideAppend(t *testing.T) {
	leader, n := newNode(t), newNode(t)
	leader.fill(0, 400)
	target := leader.Checkpoint()
	var appending sync.WaitGroup
	appending.Go(func() {
		for i := 0; i < 300; i += 3 {
			n.fill(i, i+3)
			n.Checkpointed(n.Checkpoint())
		}
	})
	n.stageFrom(leader, target)
	appending.Wait()
	require.NoError(t, n.Restore(target))
	n.requireFilled(0, 400)
}

func TestReadersSurviveRestoresInBothDirections(t *testing.T) {
	leader, n := newNode(t), newNode(t)
	leader.fill(0, 40)
	early := leader.Checkpoint()
	leader.fill(40, 120)

	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for queue := range 2 {
		readers.Go(func() {
			for !done.Load() {
				bodies, err := n.pull("t", int32(queue))
				gone := errors.Is(err, store.ErrNoRecord) || errors.Is(err, store.ErrRebuilding)
				if err != nil && !gone || !slices.Equal(bodies, filled(queue, 0, 2*len(bodies))) {
					t.Errorf("read %v, %v", bodies, err)
				}
			}
		})
	}
	for range 5 {
		n.stageFrom(leader, leader.Checkpoint())
		require.NoError(t, n.Restore(leader.Checkpoint()))
		n.requireFilled(0, 120)
		require.NoError(t, n.Restore(early))
		n.requireFilled(0, 40)
		require.NoError(t, n.Restore(store.Checkpoint{}))
		require.Empty(t, n.files("commitlog", "consumequeue", "index"))
	}
	require.Empty(t, n.reported())
}

// FuzzStage checks that no chunk is taken for history unless it is intact.
func FuzzStage(f *testing.F) {
	leader := newNode(f)
	leader.fill(0, 30)
	for _, maxBytes := range []int{1, segmentBytes} {
		chunk, _, err := leader.ReadLog(nil, 0, leader.ConfirmOffset(), maxBytes)
		require.NoError(f, err)
		f.Add(int64(0), chunk)
	}
	f.Fuzz(func(t *testing.T, from int64, chunk []byte) {
		n := newNode(t)
		next, err := n.Stage(store.LogOffset(from), chunk)
		if err != nil {
			require.Empty(t, n.files("staging"))
			return
		}
		require.NoError(t, n.Restore(store.Checkpoint{MinOffset: store.LogOffset(from), ConfirmOffset: next}))
		stored, _, err := n.ReadLog(nil, store.LogOffset(from), next, segmentBytes)
		require.NoError(t, err)
		require.Equal(t, chunk, stored)
	})
}
