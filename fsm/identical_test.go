package fsm

import (
	"crypto/sha256"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

// TestMain fixes the property tests' seed and length. -rapid.seed and -rapid.checks override them.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A generator draws a command. It may read the replica, as a proposer would, and may return nil if
// the state offers it nothing to act on.
type generator func(t *rapid.T, r *replica) Command

var (
	generators     []generator
	generatedKinds = map[kind]bool{}
)

// generate gives the command type of example a generator. generators_test.go has them all.
func generate(example Command, draw generator) {
	generators = append(generators, draw)
	generatedKinds[kind(Encode(example)[1])] = true
}

func TestEveryCommandHasAGenerator(t *testing.T) {
	for k, command := range commandsByKind {
		require.True(t, generatedKinds[k], "%T is missing from the replica property test", command.blank())
	}
}

// step is a command with its time, and the result that the first replica gave.
type step struct {
	now             int64
	command, result []byte
}

func TestReplicasAreIdentical(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		require.NoError(t, err)
		first := openReplica(t, filepath.Join(dir, "first"))
		var steps []step
		var images [][]byte // after each step
		expired := false    // a replica need not write the entries of messages that have gone
		run := func(command Command) {
			if e, ok := command.(*Expire); ok && (e.MinOffset > 0 || len(e.Queues) > 0) {
				expired = true
			}
			data := Encode(command)
			results, err := first.Apply(first.clock, [][]byte{data})
			require.NoError(t, err)
			steps = append(steps, step{first.clock, data, results[0]})
			images = append(images, nil)
			if rapid.IntRange(0, 29).Draw(t, "snapshot") == 0 {
				images[len(images)-1] = first.image()
			}
		}
		run(&RaiseLevel{To: Level - rapid.IntRange(0, Level-1).Draw(t, "levels behind")})
		run(topicWith(testTopics[0], testQueues))
		for range rapid.IntRange(20, 150).Draw(t, "commands") {
			first.clock += rapid.SampledFrom([]int64{0, 0, 0, 0, 1, 900, 31_000, -5000}).Draw(t, "tick")
			if command := generators[rapid.IntRange(0, 1<<16).Draw(t, "kind")*7919%len(generators)](t, first); command != nil {
				run(command)
			}
			if rapid.Bool().Draw(t, "append") {
				run(drawAppend(t, first))
			}
		}

		second := openReplica(t, filepath.Join(dir, "second"))
		follow(t, second, first, steps, images)
		require.Equal(t, first.image(), second.image())
		for _, topic := range testTopics {
			for queue := range int32(testQueues) {
				require.Equal(t, first.records(topic, queue), second.records(topic, queue))
			}
		}
		first.save() // as a clean stop does; it lets go of deleted topics' files
		second.save()
		require.NoError(t, first.Close())
		require.NoError(t, second.Close())
		if !expired {
			require.Equal(t, fileHashes(t, first.dir, "commitlog", "consumequeue"), fileHashes(t, second.dir, "commitlog", "consumequeue"))
		}
		require.NoError(t, os.RemoveAll(dir))
	})
}

// follow takes a replica through the steps in batches, with checkpoints, restarts and snapshots
// from the leader on the way.
func follow(t *rapid.T, r, leader *replica, steps []step, images [][]byte) {
	savedAt, restarts := 0, 0
	for next := 0; next < len(steps); {
		switch action := rapid.IntRange(0, 24).Draw(t, "action"); {
		case action == 24:
			r.save()
			savedAt = next
		case action == 23 && restarts < 3:
			r.restart()
			next, restarts = savedAt, restarts+1
		case action == 22:
			for at := next; at < len(images); at++ {
				if images[at] != nil {
					install(t, r, leader, images[at])
					next, savedAt = at+1, at+1
					break
				}
			}
		default:
			next += applyBatch(t, r, steps[next:min(len(steps), next+1+action)])
		}
	}
}

// applyBatch applies, as one entry, the leading steps that share a time, and returns their count.
func applyBatch(t *rapid.T, r *replica, steps []step) int {
	var commands, want [][]byte
	for _, s := range steps {
		if s.now != steps[0].now {
			break
		}
		commands, want = append(commands, s.command), append(want, s.result)
	}
	results, err := r.Apply(steps[0].now, commands)
	require.NoError(t, err)
	require.Equal(t, want, results)
	return len(commands)
}

func install(t require.TestingT, r, leader *replica, image []byte) {
	target, err := StoreCheckpoint(image)
	require.NoError(t, err)
	for from, to := r.Store().Missing(target); from < to; {
		var chunk []byte
		var next store.LogOffset
		chunk, next, err = leader.Store().ReadLog(nil, from, to, 20_000)
		require.NoError(t, err)
		_, err = r.Store().Stage(from, chunk)
		require.NoError(t, err)
		from = next
	}
	require.NoError(t, r.Store().SyncStaged())
	require.NoError(t, r.Restore(image))
	r.save()
}

func fileHashes(t *rapid.T, dir string, folders ...string) map[string][sha256.Size]byte {
	hashes := map[string][sha256.Size]byte{}
	root := os.DirFS(dir)
	for _, folder := range folders {
		require.NoError(t, fs.WalkDir(root, folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(root, path)
			hashes[path] = sha256.Sum256(data)
			return err
		}))
	}
	return hashes
}
