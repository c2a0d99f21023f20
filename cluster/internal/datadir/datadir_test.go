package datadir

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

// used returns a closed directory of node n1, with one group.
func used(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "a new", "directory")
	d, err := Open(disk.OS{}, path, "n1", "n1/first-seed")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(d.Group(0), 0o700))
	require.NoError(t, d.Close())
	return path
}

func TestStateOutlivesTheProcess(t *testing.T) {
	path := used(t)
	d, err := Open(disk.OS{}, path, "n1", "n1/second-seed")
	require.NoError(t, err)
	require.NoError(t, d.Update(func(s *State) error { s.Roster.ClusterID = "c"; return nil }))
	require.Error(t, d.Update(func(s *State) error { s.Built = 7; return errors.New("no") }))
	require.NoError(t, d.Close())

	d, err = OpenExisting(path)
	require.NoError(t, err)
	require.Equal(t, State{Name: "n1", Seed: "n1/first-seed", Roster: fsm.Roster{ClusterID: "c"}}, d.State())
	require.NoError(t, d.Close())
}

func TestRefusals(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			data, err := os.ReadFile(filepath.Join(path, stateFile))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(path, stateFile), change(data), 0o600))
		}
	}
	for _, c := range []struct {
		name, node, want string
		prepare          func(t *testing.T, path string)
	}{
		{"another node's", "n2", `holds the data of node "n1", not "n2"`, func(*testing.T, string) {}},
		{"in use", "n1", "in use by another raftmq process", func(t *testing.T, path string) {
			d, err := OpenExisting(path)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, d.Close()) })
		}},
		{"state deleted", "n1", "missing or empty, although there are groups", func(t *testing.T, path string) {
			require.NoError(t, os.Remove(filepath.Join(path, stateFile)))
		}},
		{"state overwritten", "n1", "node.db is damaged", rewrite(func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) })},
		{"state cut short", "n1", "node.db is damaged", rewrite(func(data []byte) []byte { return data[:2*os.Getpagesize()] })},
		{"a bit flipped", "n1", "wrong checksum", rewrite(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("first"), []byte("girst")) })},
		{"a newer format", "n1", "format version 3", func(t *testing.T, path string) {
			d, err := OpenExisting(path)
			require.NoError(t, err)
			require.NoError(t, d.db.Set(stateKey, disk.Envelope{Version: 3}.Wrap(nil)))
			require.NoError(t, d.Close())
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := used(t)
			c.prepare(t, path)
			_, err := Open(disk.OS{}, path, c.node, "seed")
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestOnlyTheLatestDamagedReplicaIsKept(t *testing.T) {
	d, err := OpenExisting(used(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, d.Close()) }()
	var aside string
	for _, file := range []string{"older", "newer"} {
		require.NoError(t, os.MkdirAll(filepath.Join(d.Group(0), file), 0o700))
		aside, err = d.SetAside(0)
		require.NoError(t, err)
	}
	require.NoDirExists(t, d.Group(0))
	require.NoDirExists(t, filepath.Join(aside, "older"))
	require.DirExists(t, filepath.Join(aside, "newer"))
}

func TestStateIsStoredAsItWasReleased(t *testing.T) {
	state := State{Name: "n1", Seed: "n1/s", Roster: fsm.Roster{ClusterID: "c"}, Built: 3}
	require.Equal(t, "01026e31046e312f73000000000000000001630000000000000006398a60ab", hex.EncodeToString(envelope.Encode(&state)))
}

func FuzzState(f *testing.F) {
	f.Add(codec.Append(nil, &State{Name: "n1", Roster: fsm.Roster{Nodes: []fsm.RosterNode{{Name: "n1"}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var state, again State
		if codec.Decode(data, &state) == nil {
			require.NoError(t, envelope.Decode(envelope.Encode(&state), &again))
			require.Equal(t, state, again)
		}
	})
}
