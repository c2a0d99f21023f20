package raftadapter

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

// Package replica tests the workarounds in whole groups. These tests are for what it cannot bring about.

func TestMain(m *testing.M) {
	iosync.Simulate()
	m.Run()
}

type machine struct {
	mu                  sync.Mutex
	applied, checkpoint raftstore.Position
	commands            []string
}

func (m *machine) Apply(index, term uint64, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied.Index, m.applied.Term, m.commands = index, term, append(m.commands, string(data))
	return nil
}

func (m *machine) Configure(at raftstore.Position)   { m.applied = at }
func (m *machine) Applied() raftstore.Position       { return m.applied }
func (m *machine) Checkpointed() *raftstore.Position { return &m.checkpoint }

func (m *machine) all() []string {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.commands
}

// refusingPeers refuses every vote, and counts the requests.
type refusingPeers struct{ asked atomic.Int32 }

func (*refusingPeers) Follower(string, uint64) Follower { return nil }

func (p *refusingPeers) RequestVote(context.Context, string, *VoteRequest, bool) (VoteAnswer, error) {
	p.asked.Add(1)
	return VoteAnswer{}, nil
}

func openStore(t *testing.T, servers []raftstore.Server, fail func(error)) *raftstore.Store {
	dir := filepath.Join(t.TempDir(), "raft")
	require.NoError(t, raftstore.Create(disk.OS{}, dir, "a", EncodeServers(servers)))
	files, _, err := raftstore.Open(raftstore.Options{Volume: disk.OS{}, Dir: dir, SegmentBytes: raftstore.MinSegmentBytes, Fail: fail})
	require.NoError(t, err)
	t.Cleanup(func() { _ = files.Close() })
	return files
}

func start(t *testing.T, servers []raftstore.Server, peers Transport) (*Raft, *machine) {
	fail := func(err error) { t.Error(err) }
	files, m := openStore(t, servers, fail), new(machine)
	r := New(t.Context(), Config{
		ID: "a", Log: files.Log, Votes: files.Votes, Machine: m, Transport: peers,
		Logger: slog.New(slog.DiscardHandler), OnChange: func() {}, Fail: fail,
	})
	require.NoError(t, r.Start())
	t.Cleanup(r.Stop)
	return r, m
}

func TestAnEntryThatIsRefusedIsOfferedAgainAndNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := start(t, threeVoters[:1], nil)
		go func() {
			for _, command := range []string{"first", "second"} {
				_ = r.Append(t.Context(), []byte(command))
			}
		}()
		time.Sleep(3 * overdueAfter) // in which the library, a follower, refuses
		require.NoError(t, r.Campaign())
		time.Sleep(3 * overdueAfter)
		require.Equal(t, []string{"first", "second"}, m.all())
	})
}

func TestACandidateCampaignsAgainAtOnceAndAppliesEachEntryOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peers := new(refusingPeers)
		r, m := start(t, threeVoters, peers)
		follow := func(request AppendRequest, payload string) {
			answer, err := r.HandleAppend(&request, []byte(payload))
			require.NoError(t, err)
			require.True(t, answer.Success)
		}
		follow(AppendRequest{Leader: "b", Term: 1, PrevIndex: 1, PrevTerm: 1, Commit: 2, entries: []entryHeader{{term: 1, bytes: 1}, {term: 1, bytes: 1}}}, "xy")
		require.Equal(t, []string{"x"}, m.all())
		for election := 1; election <= 3; election++ {
			require.NoError(t, r.Campaign())
			synctest.Wait()
			role, term := r.Role()
			require.Equal(t, []any{"candidate", 1 + election, 2 * election}, []any{role, int(term), int(peers.asked.Load())})
		}
		follow(AppendRequest{Leader: "b", Term: 5, PrevIndex: 3, PrevTerm: 1, Commit: 3}, "")
		require.Equal(t, []string{"x", "y"}, m.all())
		require.Equal(t, threeVoters, r.Servers())
	})
}

func TestTheLoserOfAnElectionGivesUpAWinnerThatFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, threeVoters, new(refusingPeers))
		leader := func() string { id, _ := r.Leader(); return id }
		require.NoError(t, r.Campaign())
		synctest.Wait()
		require.True(t, r.HandleHeartbeat("b", 2, false).Success)
		require.Equal(t, "b", leader())
		time.Sleep(2 * timeout)
		require.Empty(t, leader())
	})
}

func TestTheLogAnswersForTheEntryBeforeItsFirst(t *testing.T) {
	log := &logStore{Log: openStore(t, threeVoters, func(error) {}).Log}
	var entry raft.Log
	require.NoError(t, log.Reset(7, 3))
	require.NoError(t, log.GetLog(7, &entry))
	require.Equal(t, raft.Log{Index: 7, Term: 3}, entry)
	require.ErrorIs(t, log.GetLog(6, &entry), raft.ErrLogNotFound)
	require.NoError(t, log.Reset(1, 1))
	require.ErrorIs(t, log.GetLog(1, &entry), raft.ErrLogNotFound, "a leader would send it, without its data")
}

func TestAFailedTermIsReportedNotReturned(t *testing.T) {
	var failure error
	files := openStore(t, threeVoters, func(err error) { failure = err })
	require.NoError(t, files.Close())
	require.NoError(t, (&voteStore{Votes: files.Votes}).SetUint64([]byte(termKey), 9))
	require.Error(t, failure)
}

func FuzzAppendRequest(f *testing.F) {
	f.Add(codec.Append(nil, &AppendRequest{Leader: "n1/a", Term: 1, entries: []entryHeader{{term: 1, bytes: 2}}}), []byte("ab"))
	f.Fuzz(func(t *testing.T, data, payload []byte) {
		var m AppendRequest
		if codec.Decode(data, &m) != nil {
			return
		}
		if request, err := m.toLibrary(payload); err == nil {
			var joined []byte
			for _, e := range request.Entries {
				joined = append(joined, e.Data...)
			}
			require.True(t, bytes.HasPrefix(payload, joined))
		}
	})
}

// emptyFollower has no log at first, and passes on the parts that it accepts.
type emptyFollower struct {
	refusingPeers
	ctx   context.Context
	last  uint64
	parts chan AppendRequest
}

func (f *emptyFollower) Follower(string, uint64) Follower      { return f }
func (f *emptyFollower) SendCheckpoint() (uint64, bool, error) { return 0, false, errTest }
func (f *emptyFollower) AwaitRecovery() bool                   { return false }

func (f *emptyFollower) AwaitHeartbeat(*AppendAnswer) error {
	<-f.ctx.Done()
	return errTest
}

func (f *emptyFollower) Append(m *AppendRequest, _ [][]byte, answer *AppendAnswer) error {
	*answer = AppendAnswer{Term: m.Term, LastLog: f.last, Success: m.PrevIndex == f.last, NoRetryBackoff: true}
	if answer.Success {
		f.last = m.LastIndex()
		f.parts <- *m
	}
	return nil
}

func TestALongRequestGoesInPartsThatCommitNoMoreThanTheyHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &emptyFollower{ctx: t.Context(), parts: make(chan AppendRequest, 10)}
		r, _ := start(t, threeVoters[:1], f)
		require.NoError(t, r.Campaign())
		for range 3 {
			require.NoError(t, r.Append(t.Context(), make([]byte, appendBytes*2/3)))
		}
		synctest.Wait()
		require.NoError(t, r.AddServer("b", false))
		for _, last := range []uint64{3, 4} { // the commands are entries 3 to 5
			part := <-f.parts
			require.Equal(t, []uint64{last, last}, []uint64{part.LastIndex(), part.Commit})
		}
	})
}
