package fsm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() { generate(&Append{}, drawAppend) }

func drawAppend(t *rapid.T, _ *replica) Command {
	command, message := &Append{}, drawMessage(t)
	for range rapid.IntRange(1, 3).Draw(t, "batch") {
		command.Records = record.Append(command.Records, &message)
	}
	return command
}

func TestAppendAssignsOffsetsAndMovesConfirmOffset(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 2), appendOf("T", 0, "a"), appendOf("T", 1, "x"))
	before := r.ConfirmOffset()

	var result Appended
	batch := appendOf("T", 0, "b", "c")
	require.NoError(t, r.try(batch, &result))
	size := store.LogOffset(len(batch.Records) / 2)
	require.Equal(t, Appended{QueueOffset: 1, LogOffsets: []store.LogOffset{before, before + size}}, result)
	require.Equal(t, before+2*size, r.ConfirmOffset())
	require.Equal(t, []string{"a", "b", "c"}, r.bodies("T", 0))
}

func TestRefusedAppendStoresNothing(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 1))
	for command, want := range map[*Append]Refusal{
		appendOf("missing", 0, "a"): ErrNoTopic,
		appendOf("T", 1, "a"):       ErrNoQueue,
		appendOf("T", -1, "a"):      ErrNoQueue,
		appendOf("T", 0):            ErrBadRecord,
		appendOf("T", 0, "fits", strings.Repeat("x", testSegmentBytes)): ErrRecordTooLarge,
		{Records: append(appendOf("T", 0, "whole").Records, "torn"...)}: ErrBadRecord,
	} {
		require.Equal(t, want, r.try(command, nil))
	}
	require.Zero(t, r.ConfirmOffset())
}

func TestStoreTimeNeverRunsBackwards(t *testing.T) {
	r := newReplica(t)
	start := r.clock
	r.do(topicWith("T", 1), appendOf("T", 0, "a"))
	r.save()
	r.restart()
	r.clock -= 3_600_000
	r.do(appendOf("T", 0, "b"))
	require.Equal(t, start, r.records("T", 0)[1].StoreTime())
}

func BenchmarkApplyAppends(b *testing.B) {
	f, err := Open(store.Options{Dir: b.TempDir(), SegmentBytes: 256 << 20}, nil)
	require.NoError(b, err)
	_, err = f.Apply(1, [][]byte{Encode(topicWith("T", 4))})
	require.NoError(b, err)
	entry := make([][]byte, 64)
	for i := range entry {
		entry[i] = Encode(appendOf("T", int32(i%4), strings.Repeat("x", 1024)))
	}
	b.SetBytes(int64(len(entry) * 1024))
	b.ReportAllocs()
	for b.Loop() {
		_, err := f.Apply(1, entry)
		require.NoError(b, err)
	}
	require.NoError(b, f.Close())
}
