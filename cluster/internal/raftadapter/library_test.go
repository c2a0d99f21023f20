package raftadapter

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

var (
	errTest     = errors.New("failed by the test")
	threeVoters = []raftstore.Server{{ID: "a", Voter: true}, {ID: "b", Voter: true}, {ID: "c", Voter: true}}
)

// What the library does to its surroundings. A library records each such event, and shows it to its hook.
type (
	sentAppend struct {
		to string
		raft.AppendEntriesRequest
		answer *raft.AppendEntriesResponse
	}
	sentVote struct {
		raft.RequestVoteRequest
		answer *raft.RequestVoteResponse
	}
	sentPreVote    struct{ term uint64 }
	sentSnapshot   struct{ index uint64 }
	sentTimeoutNow struct{}
	readEntry      struct{ *raft.Log }
	storedEntry    struct{ *raft.Log }
	storedKey      string
	appliedEntry   struct{ *raft.Log }
)

// library is hashicorp/raft with the adapter's settings and none of its workarounds, as server "a" of
// three. Its stores are in memory. The test plays "b" and "c", which grant and accept everything, except pre-votes.
type library struct {
	*instance // for call, await and the transport's plumbing
	*raft.InmemStore
	t         *testing.T
	snapshots raft.SnapshotStore
	monotonic bool
	released  chan struct{}
	release   func()

	mu     sync.Mutex
	events []any
	hook   func(event any) error
}

// assume runs a test in simulated time. The log holds the configuration and then commands, up to entry 5, all of term 1.
func assume(t *testing.T, test func(t *testing.T, l *library)) {
	synctest.Test(t, func(t *testing.T) {
		in := &instance{Raft: New(t.Context(), Config{ID: "a"}), stopped: make(chan struct{}), rpcs: make(chan raft.RPC)}
		in.ctx, in.cancel = context.WithCancel(t.Context())
		l := &library{instance: in, InmemStore: raft.NewInmemStore(), t: t, snapshots: raft.NewInmemSnapshotStore(), released: make(chan struct{})}
		l.release = sync.OnceFunc(func() { close(l.released) })
		require.NoError(t, l.InmemStore.SetUint64([]byte(termKey), 1))
		require.NoError(t, l.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: EncodeServers(threeVoters)}))
		l.fill(5, []byte("x"))
		test(t, l)
	})
}

func (l *library) fill(last uint64, data []byte) {
	for index := uint64(2); index <= last; index++ {
		require.NoError(l.t, l.StoreLog(&raft.Log{Index: index, Term: 1, Data: data}))
	}
}

func (l *library) start() {
	var err error
	l.lib, err = raft.NewRaft(libraryConfig("a", slog.New(slog.DiscardHandler)), l, l, l, l.snapshots, l)
	require.NoError(l.t, err)
	l.t.Cleanup(func() {
		l.release()
		require.NoError(l.t, l.lib.Shutdown().Error())
	})
}

// startAt starts from a snapshot at one entry, and offers followers one at another.
func (l *library) startAt(start, offered uint64) {
	at := func(index uint64) raftstore.Position {
		return raftstore.Position{Index: index, Term: 1, Servers: threeVoters, ConfigurationIndex: 1}
	}
	l.snapshots = snapshotStore{start: at(start), machine: &machine{checkpoint: at(offered)}}
	l.start()
}

// lead makes the library the leader of term 2, whose no-op is entry 6.
func (l *library) lead() {
	if l.lib == nil {
		l.start()
	}
	l.timeoutNow()
	require.Equal(l.t, raft.Leader, l.lib.State())
}

func (l *library) timeoutNow() {
	_, err := call[raft.TimeoutNowResponse](l.instance, &raft.TimeoutNowRequest{RPCHeader: header("a")})
	require.NoError(l.t, err)
	synctest.Wait()
}

// follow gives the library an append from "b".
func (l *library) follow(m raft.AppendEntriesRequest) (accepted bool) {
	m.RPCHeader = header("b")
	answer, err := call[raft.AppendEntriesResponse](l.instance, &m)
	return err == nil && answer.Success
}

func (l *library) vote(term uint64, forced bool) (granted bool) {
	request := &raft.RequestVoteRequest{RPCHeader: header("c"), Term: term, LastLogIndex: 5, LastLogTerm: 1, LeadershipTransfer: forced}
	answer, err := call[raft.RequestVoteResponse](l.instance, request)
	require.NoError(l.t, err)
	return answer.Granted
}

// on replaces the hook by one for events of type E.
func on[E any](l *library, hook func(E) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hook = func(event any) error {
		if e, ok := event.(E); ok {
			return hook(e)
		}
		return nil
	}
}

// block holds up events of type E until release is called.
func block[E any](l *library) { on(l, func(E) error { return l.awaitRelease() }) }

func (l *library) awaitRelease() error {
	<-l.released
	return nil
}

// seen waits until the library is idle, and returns the events of type E since the last call.
func seen[E any](l *library) (events []E) {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	var others []any
	for _, event := range l.events {
		if e, ok := event.(E); ok {
			events = append(events, e)
		} else {
			others = append(others, event)
		}
	}
	l.events = others
	return events
}

// appendsTo is seen, for the appends to one server that are no heartbeats.
func (l *library) appendsTo(id string) (appends []sentAppend) {
	for _, m := range seen[sentAppend](l) {
		if m.to == id && !m.isHeartbeat() {
			appends = append(appends, m)
		}
	}
	return appends
}

func (m sentAppend) isHeartbeat() bool { return m.PrevLogEntry == 0 && len(m.Entries) == 0 }

func (l *library) applied() (indexes []uint64) {
	for _, e := range seen[appliedEntry](l) {
		indexes = append(indexes, e.Index)
	}
	return indexes
}

func (l *library) note(event any) error {
	l.mu.Lock()
	l.events = append(l.events, event)
	hook := l.hook
	l.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(event)
}

func (l *library) AppendEntries(id raft.ServerID, _ raft.ServerAddress, m *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
	*answer = raft.AppendEntriesResponse{Term: m.Term, Success: true}
	return l.note(sentAppend{string(id), *m, answer})
}

func (l *library) RequestVote(_ raft.ServerID, _ raft.ServerAddress, m *raft.RequestVoteRequest, answer *raft.RequestVoteResponse) error {
	answer.Term, answer.Granted = m.Term, true
	return l.note(sentVote{*m, answer})
}

func (l *library) RequestPreVote(_ raft.ServerID, _ raft.ServerAddress, m *raft.RequestPreVoteRequest, _ *raft.RequestPreVoteResponse) error {
	return l.note(sentPreVote{m.Term})
}

func (l *library) InstallSnapshot(_ raft.ServerID, _ raft.ServerAddress, m *raft.InstallSnapshotRequest, answer *raft.InstallSnapshotResponse, _ io.Reader) error {
	answer.Term, answer.Success = m.Term, true
	return l.note(sentSnapshot{m.LastLogIndex})
}

func (l *library) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return l.note(sentTimeoutNow{})
}

func (l *library) GetLog(index uint64, entry *raft.Log) error {
	if err := l.InmemStore.GetLog(index, entry); err != nil {
		return err
	}
	return l.note(readEntry{entry})
}

func (l *library) StoreLogs(entries []*raft.Log) error {
	for _, e := range entries {
		_ = l.note(storedEntry{e})
	}
	return l.InmemStore.StoreLogs(entries)
}

func (l *library) IsMonotonic() bool { return l.monotonic }

func (l *library) Set(key, value []byte) error {
	return errors.Join(l.note(storedKey(key)), l.InmemStore.Set(key, value))
}

func (l *library) SetUint64(key []byte, value uint64) error {
	return errors.Join(l.note(storedKey(key)), l.InmemStore.SetUint64(key, value))
}

func (l *library) Apply(entry *raft.Log) any { return l.note(appliedEntry{entry}) }

func (l *library) StoreConfiguration(index uint64, _ raft.Configuration) {
	_ = l.note(appliedEntry{&raft.Log{Index: index, Type: raft.LogConfiguration}})
}

func (l *library) Restore(io.ReadCloser) error { return nil }
