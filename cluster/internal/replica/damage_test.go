package replica

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/internal/disk"
)

func TestOpenNamesADamagedFile(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n := g.nodes[0]
		s := g.fill(n, 0, 20, 1024)
		g.stop(n)
		for _, pattern := range []string{"raft/checkpoint", "raft/log/manifest", "raft/log/*.wal"} {
			path := g.files(n, pattern)[0]
			flipBit(t, path, 5)
			_, err := Open(g.config(n))
			require.ErrorIs(t, err, ErrDamaged)
			require.ErrorContains(t, err, path)
			require.ErrorIs(t, Dump(new(bytes.Buffer), path), ErrDamaged)
			flipBit(t, path, 5)
		}
		g.start(n)
		g.verify(s)
	})
}

func TestALeaderHaltsRatherThanSendADamagedEntry(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.barrier(followers[0])
		g.stop(followers[0])
		s := g.fill(leader, 0, 100, 4096)
		g.barrier(followers[1])
		path := g.files(leader, "raft/log/*.wal")[0]
		flipBit(t, path, 20_000)
		leader.Replica.log.Uncache(leader.Status().LastIndex)

		g.start(followers[0])
		g.eventually("the leader halts", func() bool { return leader.Err() != nil })
		require.ErrorIs(t, leader.Err(), ErrDamaged)
		require.ErrorContains(t, leader.Err(), path)
		require.Equal(t, "stopped", leader.Status().Role)
		require.ErrorIs(t, leader.Barrier(context.Background()), ErrUnavailable)
		g.verify(s)
	})
}

func TestALeaderSendsNeitherADamagedCheckpointNorADamagedRecord(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, smallCheckpoint)
		leader, followers := g.roles()
		missed := g.leaveBehind(followers[0], 0, 500)
		require.NoError(t, leader.FSM().Store().AwaitDispatched(t.Context()))
		checkpoint, segment := g.files(leader, "raft/checkpoint")[0], g.files(leader, "commitlog/0*")[0]
		flipBit(t, checkpoint, -8)
		flipBit(t, segment, 1_500_000)

		g.start(followers[0])
		g.verify(missed)
		require.NoError(t, leader.Err())
		require.Contains(t, leader.log.String(), checkpoint)
		require.Contains(t, leader.log.String(), segment)
		require.Empty(t, leader.FSM().Store().Damaged())
	})
}

func TestAnUnknownCommandHaltsAndIsNeverAcknowledged(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n := g.nodes[0]
		done := make(chan error, 1)
		n.Propose([]byte{1, 255}, func(_ []byte, err error) { done <- err })
		after := &stream{size: 100}
		after.send(n.Replica, 10, nil)
		require.ErrorIs(t, <-done, ErrUnknown)
		require.Len(t, after.failures(), 10)
		require.ErrorContains(t, n.Err(), "run a newer raftmq")
		require.NotErrorIs(t, n.Err(), ErrDamaged)
		require.False(t, n.IsLeader())
		require.Equal(t, n.Err(), n.Checkpoint())

		g.stop(n)
		checkpoint, err := raftstore.ReadCheckpoint(disk.OS{}, g.config(n).raftDir())
		require.NoError(t, err)
		require.Zero(t, checkpoint.Index, "a halted replica must write no checkpoint")
	})
}

func TestAFailedWriteHalts(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		s := g.fill(leader, 0, 10, 100)
		require.NoError(t, os.Mkdir(filepath.Join(leader.dir, "raft", "checkpoint.new"), 0o755))
		require.Error(t, leader.Checkpoint())
		require.ErrorContains(t, leader.Err(), "checkpoint.new")
		g.verify(s, g.fill(followers[0], 1, 10, 100))
	})
}

func TestRecoverMakesASurvivorTheOnlyVoter(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		survivor := followers[0]
		early := g.fill(leader, 0, 100, 100)
		g.barrier(survivor)
		require.NoError(t, survivor.Checkpoint())
		late := g.fill(leader, 1, 100, 100)
		g.barrier(survivor)
		before := survivor.Status()
		require.ErrorContains(t, Recover(g.config(survivor)), "in use")
		g.crash(survivor)
		g.stop(leader)
		g.stop(followers[1])

		require.NoError(t, Recover(g.config(survivor)))
		require.NoError(t, Recover(g.config(survivor)))
		g.start(survivor)
		require.Greater(t, survivor.Status().LastIndex, before.LastIndex)
		require.Equal(t, before.CheckpointIndex, survivor.Status().CheckpointIndex)
		require.Equal(t, []Server{{survivor.id, true}}, survivor.Servers())
		g.verify(early, late, g.fill(survivor, 2, 10, 100))

		require.ErrorContains(t, Recover(g.config(g.create(NewID("n4"), nil))), "is empty")
	})
}

func TestCreateRefusesToReplaceAReplica(t *testing.T) {
	dir, id := filepath.Join(t.TempDir(), "0"), NewID("n1")
	require.ErrorContains(t, Create(disk.OS{}, dir, id, []ID{NewID("n2")}), "do not include")
	require.NoError(t, os.MkdirAll(filepath.Join(dir+".new", "raft", "left by a crash"), 0o755))
	require.NoError(t, Create(disk.OS{}, dir, id, []ID{id}))
	require.NoDirExists(t, filepath.Join(dir, "raft", "left by a crash"))
	require.ErrorIs(t, Create(disk.OS{}, dir, id, nil), os.ErrExist)
}

func TestDump(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n := g.nodes[0]
		g.fill(n, 0, 1, 100)
		g.stop(n)
		for path, want := range map[string]string{
			g.files(n, "raft/log/manifest")[0]: `^segment file=\S+\.wal first=1 tail\n$`,
			g.files(n, "raft/votes.db")[0]:     `^votes .* term=2 vote-term=2 voted-for="n1/\w+"\n$`,
			g.files(n, "raft/log/*.wal")[0]:    `\nentry index=2 term=2 bytes=0 election\n`,
			g.files(n, "raft/checkpoint")[0]:   `^checkpoint .* received=false bytes=\d+ voters=\["n1/\w+"\] nonvoters=\[\]\n  \S`,
		} {
			var out bytes.Buffer
			require.NoError(t, Dump(&out, path))
			require.Regexp(t, want, out.String())
		}
	})
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add((&entry{Term: 2, Now: 3, Batches: []batch{{Origin: 1, Sequence: 1, Commands: [][]byte{nil, []byte("x")}}}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := decodeEntry(data); err == nil {
			again, err := decodeEntry(e.encode())
			require.NoError(t, err)
			require.Equal(t, e, again)
		}
	})
}
