package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/store"
)

// twins returns two running nodes with the same five segments.
func twins(t *testing.T) (n, peer *node) {
	n, peer = newNode(t), newNode(t)
	n.fill(0, 110)
	peer.fill(0, 110)
	return n, peer
}

func (n *node) repairFrom(peer *node) {
	require.NotEmpty(n.t, n.Damaged())
	for _, r := range n.Damaged() {
		peer.copyLog(r, n.Repair)
	}
	require.Empty(n.t, n.Damaged())
}

func TestADamagedSegmentIsReportedAndRepaired(t *testing.T) {
	for name, c := range map[string]struct {
		segment     int64
		injure      injury
		foundAtOpen bool
	}{
		"bad size":              {1, flipBit(2), false},
		"bad magic":             {1, flipBit(5), false},
		"bad queue id":          {1, flipBit(15), false},
		"bad body":              {1, flipBit(88), false},
		"bad later record":      {1, flipBit(2000), false},
		"bad last segment":      {4, flipBit(300), false},
		"zeroed page":           {1, overwrite(0, make([]byte, segmentBytes)), false},
		"short segment":         {1, cutTo(1000), true},
		"empty segment":         {1, cutTo(0), true},
		"missing segment":       {1, os.Remove, true},
		"short last segment":    {4, cutTo(100), true},
		"missing last segment":  {4, os.Remove, true},
		"missing first segment": {0, os.Remove, true},
		"another segment's data": {1, func(path string) error {
			data, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "00000000000000000000"))
			return overwrite(0, data)(path)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			n, peer := twins(t)
			checkpoint := n.stop()
			require.NoError(t, c.injure(n.segment(c.segment)))
			n.open(checkpoint)
			require.Equal(t, c.foundAtOpen, len(n.reported()) > 0)

			for queue := range 2 {
				bodies, err := n.pull("t", int32(queue))
				require.Subset(t, filled(queue, 0, 110), bodies)
				if err != nil {
					require.ErrorIs(t, err, store.ErrCorrupt)
					require.ErrorContains(t, err, n.segment(c.segment))
				}
			}
			require.Len(t, n.reported(), 1)
			damaged := n.reported()[0]
			require.EqualValues(t, c.segment, damaged.From/segmentBytes)
			var err error
			for at := damaged.From; err == nil; {
				_, at, err = n.ReadLog(nil, at, damaged.To, 1<<20)
			}
			require.ErrorIs(t, err, store.ErrCorrupt)
			require.Empty(t, n.digest(checkpoint).Segments[c.segment].Sum)

			n.repairFrom(peer)
			require.Equal(t, peer.digest(checkpoint), n.digest(checkpoint))
			n.fill(110, 140)
			peer.fill(110, 140)
			n.requireFilled(0, 140)
			require.Equal(t, peer.stop(), n.stop())
			require.Equal(t, peer.replicated(), n.replicated())
		})
	}
}

func TestDamageUnderAMappingIsAnErrorNotACrash(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody truncate or delete a mapped file")
	}
	for name, injure := range map[string]injury{"truncated": cutTo(0), "deleted": os.Remove} {
		t.Run(name, func(t *testing.T) {
			n, peer := twins(t)
			n.requireFilled(0, 110)
			require.NoError(t, injure(n.segment(4)))
			if _, err := n.pull("t", 0); name == "truncated" {
				require.ErrorIs(t, err, store.ErrCorrupt)
			}
			require.Empty(t, n.digest(n.Checkpoint()).Segments[4].Sum)

			n.repairFrom(peer)
			n.fill(110, 112)
			n.requireFilled(0, 112)
		})
	}
}

func TestDamageStallsOnlyTheRebuildThatMeetsIt(t *testing.T) {
	n, peer := twins(t)
	checkpoint := n.stop()
	require.NoError(t, flipBit(10)(n.segment(2)))
	require.NoError(t, os.RemoveAll(n.path("consumequeue")))
	require.NoError(t, os.RemoveAll(n.path("index")))
	n.open(checkpoint)
	require.Eventually(t, func() bool { return len(n.reported()) > 0 }, patience, tick)

	n.add(message("live", 0, "x"))
	n.add(message("t", 0, "110"))
	n.confirm()
	require.Eventually(t, func() bool { return n.Bounds("live", 0).Dispatched == 1 }, patience, tick)
	require.Less(t, n.Bounds("t", 0).Dispatched, store.QueueOffset(30))
	_, err := collect(n.Search(store.Query{Topic: "t", Key: "all"}))
	require.ErrorIs(t, err, store.ErrRebuilding)

	n.repairFrom(peer)
	n.requireFilled(0, 111)
}

func TestRepairTakesOnlyIntactConfirmedHistory(t *testing.T) {
	n, peer := twins(t)
	end := n.ConfirmOffset()
	peer.fill(110, 111)
	before := n.files("commitlog")
	good, _, err := peer.ReadLog(nil, 0, end, 500)
	require.NoError(t, err)
	future, _, err := peer.ReadLog(nil, end, peer.ConfirmOffset(), 500)
	require.NoError(t, err)
	flipped := bytes.Clone(good)
	flipped[300] ^= 1

	for name, c := range map[string]struct {
		from  store.LogOffset
		chunk []byte
	}{
		"flipped":     {0, flipped},
		"cut short":   {0, good[:len(good)-1]},
		"misplaced":   {segmentBytes, good},
		"negative":    {-segmentBytes, good},
		"empty":       {0, nil},
		"unconfirmed": {end, future},
	} {
		_, err := n.Repair(c.from, c.chunk)
		require.Error(t, err, name)
	}
	require.Equal(t, before, n.files("commitlog"))
}

func TestDigestFindsWhatNoReadWould(t *testing.T) {
	n, peer := twins(t)
	checkpoint := n.stop()
	require.NoError(t, flipBit(19)(n.path(filepath.FromSlash(firstQueueFile)))) // a tag hash
	n.open(checkpoint)
	want := peer.digest(checkpoint)
	require.Len(t, want.Segments, 5)

	got := n.digest(checkpoint)
	require.Equal(t, want.Segments, got.Segments)
	require.Equal(t, []store.QueueDigest{{Topic: "t"}, want.Queues[1]}, got.Queues)
	require.Equal(t, want, n.digest(checkpoint), "the queue has been rebuilt")

	require.NoError(t, flipBit(segmentBytes-1)(n.segment(0))) // in the blank
	require.Empty(t, n.digest(checkpoint).Segments[0].Sum)
	n.repairFrom(peer)

	n.fill(110, 120)
	n.Trim(store.Trim{Queues: []store.QueueTrim{{Min: 5}}})
	require.Equal(t, want, n.digest(checkpoint), "later changes lie outside the checkpoint")
	n.DeleteTopic("t")
	require.Equal(t, want, n.digest(checkpoint))

	diverged := newNode(t)
	diverged.now = 1
	diverged.fill(0, 110)
	require.NotEqual(t, want.Segments, diverged.digest(checkpoint).Segments)
}
