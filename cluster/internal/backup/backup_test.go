package backup

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
)

func TestManifestAndChunkAreAsTheyWereReleased(t *testing.T) {
	m := Manifest{Roster: fsm.Roster{SegmentBytes: 1, Groups: []fsm.RosterGroup{{Name: "a"}}}, Time: 5, Checkpoints: [][]byte{{1}}}
	require.Equal(t, "0100000002000000010161000a01010107fe180a", hex.EncodeToString(m.Encode()))
	require.Equal(t, "123456789\xcb\xf4\x39\x26", string(Chunk.Wrap([]byte("123456789"))))
}

func FuzzManifestAndRecordSizes(f *testing.F) {
	f.Add(codec.Append(nil, &Manifest{Roster: fsm.Roster{SegmentBytes: 1, Groups: []fsm.RosterGroup{{Name: "a"}}}, Checkpoints: [][]byte{{1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := wholeRecords(data)
		require.True(t, whole <= len(data) && (whole > 0 || len(data) == 0))
		var m Manifest
		if codec.Decode(data, &m) == nil {
			again, err := Decode(m.Encode())
			require.NoError(t, err)
			require.Equal(t, m.Encode(), again.Encode())
		}
	})
}
