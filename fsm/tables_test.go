package fsm

import (
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

// gatedDisk holds up the opening of files while it is locked, and says when it does.
type gatedDisk struct {
	disk.OS
	gate  sync.RWMutex
	waits chan struct{}
}

func (d *gatedDisk) OpenFile(path string, flag int) (disk.File, error) {
	if !d.gate.TryRLock() {
		d.waits <- struct{}{}
		d.gate.RLock()
	}
	defer d.gate.RUnlock()
	return d.OS.OpenFile(path, flag)
}

func TestWhatASendNeedsCanBeReadWhileAnEntryWaitsForTheDisk(t *testing.T) {
	disk := &gatedDisk{waits: make(chan struct{}, 16)}
	f, err := Open(store.Options{Dir: t.TempDir(), SegmentBytes: testSegmentBytes, FS: disk, Logger: slog.New(slog.DiscardHandler)}, nil)
	require.NoError(t, err)
	defer f.Close()
	disk.gate.Lock()
	applied := make(chan error)
	go func() {
		_, err := f.Apply(7, [][]byte{Encode(&PutTopic{Topic: Topic{Name: "t", ReadQueues: 1, WriteQueues: 1, Perm: 6}}), Encode(appendOf("t", 0, "m"))})
		applied <- err
	}()
	<-disk.waits
	require.True(t, f.Readable())
	_, exists := f.Topic("t")
	require.True(t, exists)
	_, exists = f.ConsumerGroup("g")
	require.False(t, exists)
	_, exists = f.User("u")
	require.False(t, exists)
	require.False(t, f.HoldsLock("g", 0))
	require.Equal(t, 1, f.Level())
	require.EqualValues(t, 7, f.Now())
	require.Zero(t, f.ConfirmOffset())
	disk.gate.Unlock()
	require.NoError(t, <-applied)
}
