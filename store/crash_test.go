package store_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/simulation/simdisk"
	"github.com/raftmq/raftmq/store"
)

// life takes a store through appends, rolls, a restart, catch-up and retention,
// and stops at the first error. durable is what a replica would have stored.
type life struct {
	leader       *node
	snapshot     store.Checkpoint
	trim         store.Trim
	s            *store.Store
	options      store.Options
	durable      store.Checkpoint
	first, count int // of the messages in durable
}

func (l *life) run() error {
	defer func() {
		if l.s != nil {
			_ = l.s.Close()
		}
	}()
	for _, step := range []func() error{
		l.open, l.append(0, 30), l.checkpoint(0, 30), l.append(30, 60),
		func() error { return l.s.Close() }, l.open, l.append(30, 40),
		l.stage, func() error { l.durable, l.count = l.snapshot, 100; return l.s.Restore(l.snapshot) },
		l.append(100, 130), func() error { l.s.Trim(l.trim); return nil }, l.checkpoint(60, 130),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return l.s.Close()
}

func (l *life) open() (err error) {
	l.s, err = store.Open(l.options, l.durable)
	return err
}

func (l *life) append(from, to int) func() error {
	return func() error {
		for i := from; i < to; i++ {
			l.s.Append(message("t", int32(i%2), fmt.Sprint(i)), int64(i+1))
		}
		end, err := l.s.Flush()
		l.s.Confirm(end)
		return err
	}
}

func (l *life) checkpoint(first, count int) func() error {
	return func() error {
		checkpoint := l.s.Checkpoint()
		if err := l.s.Sync(checkpoint.ConfirmOffset); err != nil {
			return err
		}
		l.durable, l.first, l.count = checkpoint, first, count
		l.s.Checkpointed(checkpoint)
		return nil
	}
}

func (l *life) stage() error {
	for from, to := l.s.Missing(l.snapshot); from < to; {
		chunk, _, err := l.leader.ReadLog(nil, from, to, 2500)
		if err != nil {
			return err
		}
		if from, err = l.s.Stage(from, chunk); err != nil {
			return err
		}
	}
	return l.s.SyncStaged()
}

func TestACrashAtAnyChangeLosesNothingDurable(t *testing.T) {
	t.Parallel()
	leader := newNode(t)
	leader.fill(0, 100)
	snapshot, trim := leader.Checkpoint(), leader.plan(before(60)).Trim

	for crash, kept := range map[string]float64{"kill": 1, "power cut": 0, "torn power cut": 0.7} {
		for crashAt, crashed := 0, true; crashed; crashAt++ {
			d, changes := newDisk(crashAt), 0
			heal := d.Disturb(simdisk.Fault{Fails: func(string) bool { changes++; return changes > crashAt }})
			l := life{leader: leader, snapshot: snapshot, trim: trim}
			l.options = store.Options{Dir: "/", SegmentBytes: segmentBytes, KeyIndex: true, FS: d.Mount()}
			err := l.run()
			if crashed = changes > crashAt; !crashed {
				require.NoError(t, err)
				require.Greater(t, crashAt, 50)
			}
			heal()
			d.CutPowerKeeping(kept)

			t.Run(fmt.Sprint(crash, " at change ", crashAt), func(t *testing.T) {
				n := openNode(t, "/", l.durable, withFS(d.Mount()))
				n.now = int64(l.count)
				n.fill(l.count, l.count+30)
				n.requireFilled(l.first, l.count+30)
				require.Empty(t, n.reported())
			})
		}
	}
}

func TestAFailedWriteOrSyncIsLatched(t *testing.T) {
	for _, failing := range []string{"write", "sync"} {
		t.Run(failing, func(t *testing.T) {
			d := newDisk(0)
			n := newNode(t, withFS(d.Mount()))
			n.fill(0, 10)
			heal := d.Disturb(simdisk.Fault{Fails: func(path string) bool { return strings.Contains(path, "commitlog") }})
			if failing == "write" {
				n.add(message("t", 0, "lost"))
				_, err := n.Flush()
				require.ErrorIs(t, err, syscall.EIO)
			} else {
				require.ErrorIs(t, n.Sync(n.ConfirmOffset()), syscall.EIO)
			}

			heal()
			n.add(message("t", 0, "refused"))
			end, err := n.Flush()
			require.ErrorIs(t, err, syscall.EIO)
			n.Confirm(end)
			require.ErrorIs(t, n.Sync(n.ConfirmOffset()), syscall.EIO)
			require.ErrorIs(t, n.SyncStaged(), syscall.EIO)
			n.requireFilled(0, 10)
		})
	}
}

func TestQueuesAreServedFromMemoryUntilTheirDiskRecovers(t *testing.T) {
	t.Parallel()
	d := newDisk(0)
	n := newNode(t, withFS(d.Mount()))
	var refused atomic.Bool
	heal := d.Disturb(simdisk.Fault{Fails: func(path string) bool {
		fails := strings.Contains(path, "consumequeue")
		refused.CompareAndSwap(false, fails)
		return fails
	}})
	n.fill(0, 10)
	require.Eventually(t, refused.Load, patience, tick)
	n.fill(10, 20)
	n.requireFilled(0, 20)

	heal()
	require.Eventually(t, func() bool { return len(d.Files()[n.path(firstQueueFile)]) == 10*20 }, patience, tick)
	n.requireFilled(0, 20)
}
