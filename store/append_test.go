package store_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/simulation/simdisk"
	"github.com/raftmq/raftmq/store"
)

const firstQueueFile = "consumequeue/t@0/0/00000000000000000000"

func sized(size int) record.Record {
	return message("t", 0, strings.Repeat("x", size-len(message("t", 0, "xxxxxxxx"))+8))
}

func TestFilesHaveRocketMQsLayout(t *testing.T) {
	n := newNode(t, withFS(nil))
	be := binary.BigEndian
	// The second record leaves exactly the room for a blank, and the fourth one byte less.
	sizes, offsets := []int{2000, 2088, 2000, 2089}, []store.LogOffset{0, 2000, 4096, 8192}
	var entries []byte
	for i, size := range sizes {
		require.Equal(t, store.Position{LogOffset: offsets[i], QueueOffset: store.QueueOffset(i)}, n.add(sized(size)))
		entries = be.AppendUint64(be.AppendUint32(be.AppendUint64(entries, uint64(offsets[i])), uint32(size)), uint64(record.TagHash("tag-xxxxxxxx")))
	}
	n.commit()
	n.stop()

	files := n.replicated()
	require.Len(t, files, 4)
	require.Equal(t, string(entries), files[firstQueueFile])
	require.Equal(t, "\x00\x00\x00\x08\xCB\xD4\x31\x94", files["commitlog/00000000000000000000"][4088:])
	require.Equal(t, "\x00\x00\x08\x30\xCB\xD4\x31\x94"+strings.Repeat("\x00", 2088), files["commitlog/00000000000000004096"][2000:])
	last, rest, err := record.Cut([]byte(files["commitlog/00000000000000008192"]))
	require.NoError(t, err)
	require.Equal(t, []int64{3, 8192, 4}, []int64{last.QueueOffset(), last.LogOffset(), last.StoreTime()})
	require.Equal(t, make([]byte, segmentBytes-2089), rest)
}

func TestNothingBeyondConfirmOffsetIsVisible(t *testing.T) {
	n := newNode(t)
	n.add(message("t", 0, "seen"))
	hidden := n.add(message("t", 0, "hidden"))
	end, err := n.Flush()
	require.NoError(t, err)
	n.Confirm(hidden.LogOffset)
	require.Contains(t, n.files("commitlog")["commitlog/00000000000000000000"], "hidden")

	require.Equal(t, []string{"seen"}, n.bodies("t", 0))
	require.Equal(t, store.Bounds{Dispatched: 1, Max: 1}, n.Bounds("t", 0))
	require.Equal(t, []string{"seen"}, n.find(store.Query{Topic: "t", Key: "all"}))
	guess := store.Entry{LogOffset: hidden.LogOffset, Size: int32(end - hidden.LogOffset), TagHash: record.TagHash("tag-hidden")}
	reads := map[string]func() error{
		"Read":     func() error { _, err := n.Read(nil, "t", 0, 1, guess); return err },
		"RecordAt": func() error { _, err := n.RecordAt(hidden.LogOffset); return err },
		"Lookup":   func() error { _, err := n.Lookup(hidden.LogOffset); return err },
		"ReadLog":  func() error { _, _, err := n.ReadLog(nil, hidden.LogOffset, end, 1<<20); return err },
	}
	for name, read := range reads {
		require.ErrorIs(t, read(), store.ErrNoRecord, name)
	}
	_, next, err := n.ReadLog(nil, 0, end, 1<<20)
	require.NoError(t, err)
	require.Equal(t, hidden.LogOffset, next)
	at, err := n.OffsetAt("t", 0, 100)
	require.NoError(t, err)
	require.EqualValues(t, 1, at)

	n.Confirm(end)
	require.Equal(t, []string{"seen", "hidden"}, n.bodies("t", 0))
	require.Equal(t, []string{"hidden", "seen"}, n.find(store.Query{Topic: "t", Key: "all"}))
	for name, read := range reads {
		require.NoError(t, read(), name)
	}
}

func TestOnlyOrdinaryAndCommittedRecordsAreQueued(t *testing.T) {
	n := newNode(t)
	n.add(message("t", 0, "ordinary"))
	prepared := n.add(message("t", 0, "prepared", withSysFlag(record.TransactionPrepared)))
	n.add(message("none", 0, "rollback", withSysFlag(record.TransactionRollback)))
	committed := n.add(message("t", 0, "commit", withSysFlag(record.TransactionCommit)))
	n.commit()

	require.Equal(t, []store.QueueOffset{0, 1}, []store.QueueOffset{prepared.QueueOffset, committed.QueueOffset})
	require.Equal(t, []string{"ordinary", "commit"}, n.bodies("t", 0))
	require.Equal(t, []string{"commit", "ordinary"}, n.find(store.Query{Topic: "t", Key: "all"}))
	require.Len(t, n.Checkpoint().Topics, 1)
	r, err := n.RecordAt(prepared.LogOffset)
	require.NoError(t, err)
	require.Equal(t, "prepared", string(r.Body()))
	_, err = n.Lookup(prepared.LogOffset)
	require.ErrorIs(t, err, store.ErrNoRecord)
}

func TestARecordThatFitsNoSegmentLatchesAnError(t *testing.T) {
	n := newNode(t)
	n.add(sized(segmentBytes - store.SegmentReserveBytes))
	n.commit()
	n.add(sized(segmentBytes - store.SegmentReserveBytes + 1))
	n.add(message("t", 0, "small"))
	end, err := n.Flush()
	require.ErrorContains(t, err, "fit a segment of 4096")
	n.Confirm(end)
	require.EqualValues(t, 1, n.Bounds("t", 0).Max)
	require.Error(t, n.Sync(n.ConfirmOffset()))
}

func TestARecreatedTopicNeverShowsItsNamesake(t *testing.T) {
	n := newNode(t)
	old := n.fill(0, 10)
	entries, err := n.Entries(nil, "t", 0, 0, 1)
	require.NoError(t, err)
	n.DeleteTopic("t")
	require.Zero(t, n.Bounds("t", 0))
	n.CreateTopic("t")
	n.fill(10, 13)

	_, err = n.Read(nil, "t", 0, 0, entries[0])
	require.ErrorIs(t, err, store.ErrNoRecord)
	_, err = n.Lookup(old[0].LogOffset)
	require.ErrorIs(t, err, store.ErrNoRecord)
	n.requireFilled(10, 13)

	checkpoint := n.stop()
	require.NoDirExists(t, n.path("consumequeue", "t@0"))
	require.NoError(t, os.RemoveAll(n.path("consumequeue")))
	require.NoError(t, os.RemoveAll(n.path("index")))
	n.open(checkpoint)
	n.requireFilled(10, 13)
}

func TestAnyTopicNameGetsAFolderOfItsOwn(t *testing.T) {
	n := newNode(t)
	names := []string{"orders", "Orders", "../../escape", `a\b|c`, "a/b|c", "CON", ".", "", "订单", "%RETRY%" + strings.Repeat("g", 255)}
	for _, name := range names {
		n.add(message(name, 0, name))
	}
	n.commit()
	n.open(n.stop())

	folders := map[string]bool{}
	for path := range n.files("consumequeue") {
		require.Regexp(t, `^consumequeue/[\w%-]{0,128}@\d+/0/0{20}$`, path)
		folders[strings.ToLower(path)] = true
	}
	require.Len(t, folders, len(names))
	for _, name := range names {
		require.Equal(t, []string{name}, n.bodies(name, 0))
	}
}

func TestWatchersHearOfEachQueueOnceItIsReadable(t *testing.T) {
	n := newNode(t)
	var mu sync.Mutex
	var heard []string
	n.Watch(func(topic string, queue int32) {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, fmt.Sprint(topic, queue, n.Bounds(topic, queue).Dispatched))
	})
	n.fill(0, 3)
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{"t0 2", "t1 1"}, heard)
}

func TestEntriesReachTheDiskWhenTheStoreIsQuiet(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.fill(0, 6)
	require.Eventually(t, func() bool {
		info, err := os.Stat(n.path(filepath.FromSlash(firstQueueFile)))
		return err == nil && info.Size() == 3*20
	}, patience, tick)
}

func TestAQueueContinuesInASecondFile(t *testing.T) {
	t.Parallel()
	n := newNode(t, withSegments(8<<20))
	r := message("t", 0, "x")
	for range 300_010 {
		n.add(r)
	}
	n.commit()
	n.open(n.stop())

	files := n.files("consumequeue")
	require.Len(t, files[firstQueueFile], 6_000_000)
	require.Len(t, files["consumequeue/t@0/0/00000000000006000000"], 200)
	entries, err := n.Entries(nil, "t", 0, 299_995, 100)
	require.NoError(t, err)
	require.Len(t, entries, 15)
	for i, e := range entries {
		_, err := n.Read(nil, "t", 0, 299_995+store.QueueOffset(i), e)
		require.NoError(t, err)
	}

	n.Trim(store.Trim{Queues: []store.QueueTrim{{Min: 300_001}}})
	n.Checkpointed(n.Checkpoint())
	require.Len(t, n.files("consumequeue"), 1)
	require.Equal(t, slices.Repeat([]string{"x"}, 9), n.bodies("t", 0))
}

func TestOpenFilesDoNotGrowWithQueuesOrSegments(t *testing.T) {
	t.Parallel()
	fsys := new(countingFS)
	n := newNode(t, withFS(fsys))
	const queues = 1100 // each record takes a segment, so mappings are evicted too
	body := strings.Repeat("x", segmentBytes/2)
	for queue := range int32(queues) {
		n.add(message("t", queue, body))
	}
	n.commit()
	n.open(n.stop())
	for queue := range int32(queues) {
		require.Equal(t, []string{body}, n.bodies("t", queue))
	}
	require.LessOrEqual(t, fsys.mapped.Load(), int64(1024))
	require.NoError(t, n.Close())
	require.LessOrEqual(t, fsys.mostOpen, 4)
	require.Zero(t, fsys.mapped.Load())
	require.Zero(t, fsys.open)
}

func TestBufferedEntriesAreBoundedInTotal(t *testing.T) {
	t.Parallel()
	d := newDisk(0)
	n := newNode(t, withFS(d.Mount()), withSegments(64<<20), func(o *store.Options) { o.KeyIndex = false })
	var refusals atomic.Int64
	heal := d.Disturb(simdisk.Fault{Fails: func(path string) bool { return strings.Contains(path, "consumequeue") && refusals.Add(1) > 0 }})
	const queues, each, bound = 500, 900, 8 << 20 / 20
	for queue := range int32(queues) {
		r := record.Append(nil, &record.Message{Topic: "t", QueueID: queue})
		for range each {
			n.add(r)
		}
	}
	n.confirm()
	dispatched := func() (sum int) {
		for queue := range int32(queues) {
			sum += int(n.Bounds("t", queue).Dispatched)
		}
		return sum
	}
	require.Eventually(t, func() bool { return dispatched() >= bound }, patience, 10*tick)
	seen := refusals.Load()
	require.Eventually(t, func() bool { return refusals.Load() >= seen+2 }, patience, tick)
	require.Less(t, dispatched(), bound+3000, "one chunk may overshoot")

	heal()
	n.await()
	require.Equal(t, queues*each, dispatched())
}

func TestAClosedStoreRefuses(t *testing.T) {
	n := newNode(t)
	n.fill(0, 2)
	checkpoint := n.stop()
	_, err := n.pull("t", 0)
	require.ErrorIs(t, err, store.ErrClosed)
	require.ErrorIs(t, n.AwaitDispatched(t.Context()), store.ErrClosed)
	require.ErrorIs(t, n.Restore(checkpoint), store.ErrClosed)
	n.add(message("t", 0, "late"))
	_, err = n.Flush()
	require.ErrorIs(t, err, store.ErrClosed)
}
