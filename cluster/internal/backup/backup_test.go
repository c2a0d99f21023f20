package backup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
)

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
