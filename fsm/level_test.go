package fsm

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnsupportedLevelHaltsTheGroup(t *testing.T) {
	r := newReplicaAt(t, level1)
	_, err := r.Apply(1, [][]byte{Encode(&RaiseLevel{To: Level + 1})})
	require.ErrorContains(t, err, "run a newer one on this node")
	require.Equal(t, 1, r.Level())
}

// The file holds logs that the first release applied, with its results and the hashes of its
// checkpoints. A replica that differs from it at level 1 cannot share a group with that release.
func TestLevelOneIsAppliedAsItWasReleased(t *testing.T) {
	file, err := os.Open("testdata/level1.json.gz")
	require.NoError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	require.NoError(t, err)
	var logs [][]struct {
		Now                         int64
		Command, Result, Checkpoint []byte
	}
	require.NoError(t, json.NewDecoder(text).Decode(&logs))
	require.NotEmpty(t, logs)

	for _, log := range logs {
		r := openReplica(t, t.TempDir())
		for _, step := range log {
			command, err := decodeCommand(&r.state.coder, step.Command)
			require.NoError(t, err)
			require.Equal(t, step.Command, Encode(command), "the bytes of %T", command)
			results, err := r.Apply(step.Now, [][]byte{step.Command})
			require.NoError(t, err)
			require.Equal(t, step.Result, results[0], "the result of %s", DescribeCommand(step.Command))
			if step.Checkpoint != nil {
				require.Equal(t, [sha256.Size]byte(step.Checkpoint), sha256.Sum256(r.image()), "the checkpoint")
			}
		}
		r.do(&RaiseLevel{To: Level})
		converted := r.image()
		require.NoError(t, r.Restore(converted))
		require.Equal(t, converted, r.image())
		require.NoError(t, r.Close())
	}
}
