package raftadapter

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// Each TestAssume… pins one habit of hashicorp/raft. If one fails after an upgrade, read its row in DESIGN.md.

func TestTheNoteTheCodeAndTheTestsAgree(t *testing.T) {
	find := func(glob, pattern string) (names []string) {
		paths, _ := filepath.Glob(glob)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				names = append(names, string(match[1]))
			}
		}
		require.NotEmpty(t, names, pattern)
		slices.Sort(names)
		return slices.Compact(names)
	}
	noted := find("DESIGN.md", "(?m)^\\| `([A-Z]\\w+)` \\|")
	require.Equal(t, noted, find("assumptions_test.go", `func TestAssume(\w+)\(`))
	require.Equal(t, noted, find("*.go", ` \[([A-Z]\w+)\]`))
	require.Equal(t, find("DESIGN.md", `hashicorp/raft (v[\d.]*\d)`), find("../../../go.mod", `hashicorp/raft (v\S+)`),
		"read the new version's changes against DESIGN.md, and then name it there")
}

func TestAssumeApplyRefuses(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		refused := l.lib.Apply([]byte("first"), 0)
		require.Empty(t, seen[storedEntry](l))
		l.lead()
		require.NoError(t, l.lib.Apply([]byte("second"), 0).Error())
		require.ErrorIs(t, refused.Error(), raft.ErrNotLeader)
		require.Len(t, seen[storedEntry](l), 2, "the no-op, and the second entry")
	})
}

func TestAssumeTransferOutlivesTerm(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		block[sentTimeoutNow](l)
		l.lib.LeadershipTransferToServer("b", "b")
		require.Len(t, seen[sentTimeoutNow](l), 1)
		require.True(t, l.follow(raft.AppendEntriesRequest{Term: 3}))
		l.lead()
		require.ErrorIs(t, l.lib.Apply([]byte("x"), 0).Error(), raft.ErrLeadershipTransferInProgress)
	})
}

func TestAssumeFutureOutlivesShutdown(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		change := l.lib.AddNonvoter("d", "d", 0, 0)
		require.NoError(t, l.await(change), "await must suit this kind of future too")
		require.NoError(t, l.lib.Shutdown().Error())
		var future raft.Future
		for range 100 { // the library chooses at random between a refusal and its queue
			if future = l.lib.Apply([]byte("x"), 0); reflect.TypeOf(future).Kind() == reflect.Pointer {
				break
			}
		}
		result := make(chan error, 1)
		go func() { result <- l.await(future) }()
		time.Sleep(time.Hour)
		require.Empty(t, result)
		close(l.stopped)
		require.ErrorIs(t, <-result, errStopped)
	})
}

func TestAssumeLeaderCountsItself(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		on(l, func(e any) error {
			if _, stores := e.(storedEntry); stores {
				return l.awaitRelease()
			} else if m, ok := e.(sentAppend); ok && m.to == "c" {
				return errTest
			}
			return nil
		})
		l.appendsTo("b")
		l.lib.Apply([]byte("x"), 0)
		require.Empty(t, l.appendsTo("b"), "nothing is sent before StoreLogs returns")
		l.release()
		synctest.Wait()
		require.EqualValues(t, 7, l.lib.CommitIndex(), "and then one follower makes a majority")
	})
}

func TestAssumeOwnEntries(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		require.Equal(t, raft.LogNoop, seen[storedEntry](l)[0].Type)
		require.Equal(t, []uint64{1, 2, 3, 4, 5}, l.applied(), "the configuration is applied, and the no-op is not")
		block[appliedEntry](l)
		l.lib.Apply([]byte("x"), 0)
		synctest.Wait()
		l.lib.RemoveServer("a", 0, 0)
		require.Equal(t, []uint64{7}, l.applied())
		require.Equal(t, raft.Follower, l.lib.State(), "it has acted on entry 8, which is not applied")
	})
}

func TestAssumeApplyCannotFail(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(appliedEntry) error { return errTest })
		l.lead()
		require.NoError(t, l.lib.Apply([]byte("x"), 0).Error())
		require.Equal(t, []uint64{1, 2, 3, 4, 5, 7}, l.applied())
	})
}

func TestAssumeDataIsOpaque(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.fill(5, nil)
		l.lead()
		require.Len(t, l.applied(), 5, "commands are applied without their data")
		data := []byte("x")
		l.lib.Apply(data, 0)
		require.Same(t, &data[0], &seen[storedEntry](l)[1].Data[0])
	})
}

// emptyFollower has "b" refuse its first append, as a follower without a log does.
func (l *library) emptyFollower() {
	var refused atomic.Bool
	on(l, func(m sentAppend) error {
		if m.to == "b" && !m.isHeartbeat() && !refused.Swap(true) {
			m.answer.Success, m.answer.NoRetryBackoff = false, true
		}
		return nil
	})
}

func TestAssumeLimitsCountEntries(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.fill(2*maxAppendEntries, make([]byte, appendBytes))
		l.emptyFollower()
		l.lead()
		require.Len(t, l.appendsTo("b")[1].Entries, maxAppendEntries)
	})
}

func TestAssumeFailedReadPanics(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(e readEntry) error { return map[uint64]error{3: errTest}[e.Index] })
		require.PanicsWithError(t, errTest.Error(), l.start)
	})
}

func TestAssumeEntryFormat(t *testing.T) {
	require.Equal(t,
		[]raftstore.Kind{raftstore.Command, raftstore.Noop, raftstore.Barrier, raftstore.Configuration},
		[]raftstore.Kind{raftstore.Kind(raft.LogCommand), raftstore.Kind(raft.LogNoop), raftstore.Kind(raft.LogBarrier), raftstore.Kind(raft.LogConfiguration)})
	const data = "\x81\xa7Servers\x92\x83\xa7Address\xa1a\xa2ID\xa1a\xa8Suffrage\x00\x83\xa7Address\xa1b\xa2ID\xa1b\xa8Suffrage\x01"
	servers := []raftstore.Server{{ID: "a", Voter: true}, {ID: "b"}}
	require.Equal(t, data, string(EncodeServers(servers)))
	require.Equal(t, servers, DecodeServers([]byte(data)))
}

func TestAssumeOneRequestAtATime(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		block[sentAppend](l)
		l.lead()
		for range 3 {
			l.lib.Apply([]byte("x"), 0)
			synctest.Wait()
		}
		require.Len(t, l.appendsTo("b"), 1)
		l.release()
		require.True(t, slices.ContainsFunc(l.appendsTo("b"), func(m sentAppend) bool { return len(m.Entries) >= 3 }))
	})
}

func TestAssumeBackoff(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(m sentAppend) error {
			if m.to == "b" && !m.isHeartbeat() {
				return errTest
			}
			return nil
		})
		l.lead()
		time.Sleep(time.Minute)
		l.appendsTo("b")
		time.Sleep(30 * time.Second)
		require.LessOrEqual(t, len(l.appendsTo("b")), 3, "although it answers every heartbeat")
	})
}

func TestAssumeFollowerTrustsCommitIndex(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		require.True(t, l.follow(raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 2, PrevLogTerm: 1, LeaderCommitIndex: 4}))
		require.Equal(t, []uint64{1, 2, 3, 4}, l.applied(), "entries 3 and 4 were never compared with the leader's")
	})
}

func TestAssumeCommitWaitsForAppend(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(m sentAppend) error {
			time.Sleep(time.Millisecond) // so that both followers have been sent the entry when it commits
			return nil
		})
		l.lead()
		time.Sleep(10 * time.Millisecond)
		require.NoError(t, l.lib.Apply([]byte("x"), 0).Error())
		told := func() bool {
			return slices.ContainsFunc(seen[sentAppend](l), func(m sentAppend) bool { return m.LeaderCommitIndex == 7 })
		}
		time.Sleep(idleAppendInterval - time.Millisecond)
		require.False(t, told())
		time.Sleep(2 * idleAppendInterval)
		require.True(t, told())
	})
}

func TestAssumeCompactedEntriesAreRejected(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		require.NoError(t, l.DeleteRange(1, 3))
		l.startAt(3, 3)
		for prev, accepted := range map[uint64]bool{2: false, 3: false, 4: true} {
			require.Equal(t, accepted, l.follow(raft.AppendEntriesRequest{Term: 1, PrevLogEntry: prev, PrevLogTerm: 1}), prev)
		}
	})
}

func TestAssumeLease(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(m sentAppend) error {
			if !m.isHeartbeat() {
				return l.awaitRelease()
			}
			m.answer.Term, m.answer.Success = 9, false
			return nil
		})
		l.lead()
		time.Sleep(5 * timeout)
		require.Equal(t, raft.Leader, l.lib.State(), "any answer to a heartbeat renews the lease")
		block[sentAppend](l)
		seen[storedKey](l)
		time.Sleep(timeout + 50*time.Millisecond)
		require.Equal(t, raft.Follower, l.lib.State())
		require.Empty(t, seen[storedKey](l), "it steps down without a write")
	})
}

func TestAssumeHeartbeatShortcut(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		block[storedEntry](l)
		go l.follow(raft.AppendEntriesRequest{Term: 1, PrevLogEntry: 5, PrevLogTerm: 1, Entries: []*raft.Log{{Index: 6, Term: 1}}})
		require.Len(t, seen[storedEntry](l), 1)
		for _, term := range []uint64{1, 2} {
			response := make(chan raft.RPCResponse, 1)
			l.heartbeat(raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: header("c"), Term: term}, RespChan: response})
			require.Len(t, response, 1)
			require.Equal(t, term, l.lib.CurrentTerm(), "even the term changes behind the main loop's back")
		}
	})
}

func TestAssumeLastContact(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		require.Zero(t, l.lib.LastContact())
		renews := func(request func()) bool {
			time.Sleep(time.Millisecond)
			request()
			synctest.Wait()
			return l.lib.LastContact().Equal(time.Now())
		}
		require.True(t, renews(func() { l.follow(raft.AppendEntriesRequest{Term: 2}) }))
		require.False(t, renews(func() { l.follow(raft.AppendEntriesRequest{Term: 1}) }))
		require.False(t, renews(func() { l.vote(3, false) }))
		require.True(t, renews(func() { l.vote(3, true) }))
	})
}

func TestAssumeTimeoutNow(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead() // by a TimeoutNow from itself, with no term in it
		votes := seen[sentVote](l)
		require.Len(t, votes, 2)
		require.True(t, votes[0].LeadershipTransfer)
		require.Empty(t, seen[sentPreVote](l))
	})
}

func TestAssumeForcedVote(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		require.True(t, l.follow(raft.AppendEntriesRequest{Term: 1}))
		time.Sleep(timeout - time.Millisecond)
		require.False(t, l.vote(2, false))
		require.True(t, l.vote(2, true))
	})
}

func TestAssumeCandidateWaits(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(sentVote) error { return errTest })
		l.start()
		l.timeoutNow()
		require.Len(t, seen[sentVote](l), 2)
		l.timeoutNow()
		shorter := l.lib.ReloadableConfig()
		shorter.HeartbeatTimeout, shorter.ElectionTimeout = timeout/2, timeout/2
		require.ErrorContains(t, l.lib.ReloadConfig(shorter), "LeaderLeaseTimeout")
		time.Sleep(timeout - time.Millisecond)
		require.Empty(t, seen[sentVote](l))
		require.Empty(t, seen[sentPreVote](l))
	})
}

func TestAssumeCandidateKeepsLeader(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(sentVote) error { return errTest })
		l.start()
		l.timeoutNow()
		require.True(t, l.follow(raft.AppendEntriesRequest{Term: 2}))
		time.Sleep(10 * timeout)
		_, leader := l.lib.LeaderWithID()
		require.Equal(t, []any{raft.Candidate, raft.ServerID("b")}, []any{l.lib.State(), leader})
	})
}

func TestAssumePreVote(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		time.Sleep(timeout - time.Millisecond)
		require.Empty(t, seen[sentPreVote](l))
		time.Sleep(5 * timeout)
		require.NotEmpty(t, seen[sentPreVote](l))
		require.Equal(t, raft.Candidate, l.lib.State())
		require.EqualValues(t, 1, l.lib.CurrentTerm(), "an empty answer grants nothing")
	})
}

func TestAssumeVoteKeys(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		seen[storedKey](l)
		require.True(t, l.vote(2, false))
		require.Equal(t, []storedKey{termKey, "LastVoteTerm", "LastVoteCand"}, seen[storedKey](l))
	})
}

func TestAssumeTermIsStoredFirst(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		block[storedKey](l)
		go l.follow(raft.AppendEntriesRequest{Term: 3})
		time.Sleep(time.Minute)
		_, leader := l.lib.LeaderWithID()
		require.Empty(t, leader)
		require.EqualValues(t, 2, l.lib.CurrentTerm())
	})
}

func TestAssumeFailedTermPanics(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		on(l, func(storedKey) error { return errTest })
		require.Panics(t, l.start)
	})
}

func TestAssumeLatestConfiguration(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.lead()
		block[sentAppend](l)
		l.lib.AddNonvoter("d", "d", 0, 0)
		synctest.Wait()
		block[storedEntry](l) // and so the main loop
		l.lib.Apply([]byte("x"), 0)
		synctest.Wait()
		require.EqualValues(t, 6, l.lib.CommitIndex())
		require.Len(t, l.lib.GetConfiguration().Configuration().Servers, 4)
	})
}

func TestAssumeObserver(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		l.lib.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool { return l.note(o.Data) != nil }))
		l.lead()
		require.Equal(t, []raft.RaftState{raft.Candidate, raft.Leader}, seen[raft.RaftState](l))
		require.Len(t, seen[raft.PeerObservation](l), 2)
		require.Len(t, seen[raft.LeaderObservation](l), 1)
		l.follow(raft.AppendEntriesRequest{Term: 3})
		require.EqualValues(t, "b", seen[raft.LeaderObservation](l)[1].LeaderID)
	})
}

func TestAssumeStartAtSnapshot(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.startAt(3, 0)
		require.Equal(t, raft.Follower, l.lib.State())
		require.Equal(t, threeVoters, serversOf(l.lib.GetConfiguration().Configuration()))
		require.Empty(t, l.applied())
		l.lead()
		require.Equal(t, []uint64{4, 5}, l.applied())
	})
}

func TestAssumeMissingEntrySendsSnapshot(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		require.NoError(t, l.DeleteRange(1, 2))
		l.emptyFollower()
		l.startAt(5, 3)
		l.lead()
		require.Equal(t, []sentSnapshot{{3}}, seen[sentSnapshot](l))
		require.EqualValues(t, 3, l.appendsTo("b")[1].PrevLogEntry)
	})
}

func (l *library) installSnapshot(index, term uint64) {
	response := make(chan raft.RPCResponse, 1)
	l.rpcs <- raft.RPC{RespChan: response, Reader: strings.NewReader(""), Command: &raft.InstallSnapshotRequest{
		RPCHeader: header("b"), SnapshotVersion: raft.SnapshotVersionMax, Term: 2, LastLogIndex: index, LastLogTerm: term,
		Configuration: EncodeServers(threeVoters), ConfigurationIndex: 1,
	}}
	require.True(l.t, (<-response).Response.(*raft.InstallSnapshotResponse).Success)
}

func TestAssumeSnapshotErasesLog(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.monotonic = true // as a log without gaps has to say
		l.start()
		l.installSnapshot(3, 1)
		require.ErrorIs(t, l.GetLog(5, new(raft.Log)), raft.ErrLogNotFound)
	})
}

func TestAssumeSnapshotKeepsConflict(t *testing.T) {
	assume(t, func(t *testing.T, l *library) {
		l.start()
		l.installSnapshot(5, 2)
		require.False(t, l.follow(raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 5, PrevLogTerm: 2}), "it still goes by its own entry 5")
	})
}

func TestAssumeShutdownWaits(t *testing.T) {
	for _, hold := range []func(*library){block[appliedEntry], block[sentAppend]} {
		assume(t, func(t *testing.T, l *library) {
			hold(l)
			l.lead()
			stopped := make(chan error, 1)
			go func() { stopped <- l.lib.Shutdown().Error() }()
			time.Sleep(time.Minute)
			require.Empty(t, stopped)
			l.release()
			require.NoError(t, <-stopped)
		})
	}
}
