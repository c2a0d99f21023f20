package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
)

// heartbeatInterval is a fifth of the silence after which followers give a leader up.
const heartbeatInterval = silentTicks * tick / 5

// follower is the leader's side of replication to one server. It implements raftadapter.Follower.
type follower struct {
	l              *leadership
	id             ID
	ctx            context.Context
	cancel         context.CancelFunc
	lastConfigured time.Time // when it was last seen in the configuration; guarded by l.mu

	heartbeats, bulk lazyConn
	commitSent       uint64                        // the commit index that it has been sent; guarded by bulk.mu
	catchUpError     string                        // the last one that was logged; guarded by bulk.mu
	mayHaveCommitted loop.Signal                   // there may be a commit to tell it of
	alive            loop.Signal                   // it has answered a heartbeat
	heartbeatAnswer  chan raftadapter.AppendAnswer // that answer, if Raft waits for one
	heartbeatWanted  loop.Signal                   // a read waits for a heartbeat
	confirmedRound   atomic.Uint64                 // the round in which the last heartbeat that it accepted was sent

	mu          sync.Mutex
	state       Follower
	retainFrom  uint64 // the log from this entry on is of use to it; 0 if that is not known
	unreachable bool
}

func newFollower(l *leadership, id ID) *follower {
	f := &follower{
		l: l, id: id, lastConfigured: time.Now(), state: Follower{ID: id},
		mayHaveCommitted: loop.NewSignal(), alive: loop.NewSignal(), heartbeatWanted: loop.NewSignal(),
		heartbeatAnswer: make(chan raftadapter.AppendAnswer),
	}
	f.ctx, f.cancel = context.WithCancel(l.ctx)
	return f
}

// lazyConn is a connection that is dialled when needed and has one user at a time.
type lazyConn struct {
	mu   iosync.Mutex
	conn atomic.Pointer[link.Conn]
}

// disconnect may interrupt the connection's user.
func (l *lazyConn) disconnect() {
	if conn := l.conn.Swap(nil); conn != nil {
		conn.Close()
	}
}

// use runs talk on the connection, and disconnects if it fails.
func (f *follower) use(l *lazyConn, talk func(*link.Conn) error) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn := l.conn.Load()
	if conn == nil {
		if conn, err = f.l.r.dial(f.ctx, f.id); err != nil {
			return err
		}
		l.conn.Store(conn)
	}
	if err = talk(conn); err != nil {
		l.disconnect()
	}
	return err
}

// sendEmpty sends a request that says only who leads.
func (f *follower) sendEmpty(l *lazyConn, timeout time.Duration, kind link.Kind, answer *raftadapter.AppendAnswer) error {
	return f.use(l, func(conn *link.Conn) error {
		return conn.Call(timeout, kind, &raftadapter.AppendRequest{Leader: string(f.l.r.id), Term: f.l.term}, answer)
	})
}

func (f *follower) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *follower) status() Follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.state
	s.CaughtUp = s.CaughtUp && s.InContact()
	return s
}

func (f *follower) sendHeartbeats() {
	for next := true; next; next = f.heartbeatWanted.Sleep(f.ctx, metronome.Until(heartbeatInterval)) == nil {
		var answer raftadapter.AppendAnswer
		round := f.l.round.Load()
		err := f.sendEmpty(&f.heartbeats, callTimeout, kindHeartbeat, &answer)
		if f.ctx.Err() == nil {
			f.noteHeartbeat(err)
		}
		if err == nil && answer.Success && answer.Term == f.l.term && f.confirmedRound.Swap(round) < round {
			f.l.progressed.Fire()
		}
		if err == nil {
			select {
			case f.heartbeatAnswer <- answer:
			default:
			}
		}
	}
}

// hasten has the next heartbeat sent at once, unless the last one failed.
func (f *follower) hasten() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.unreachable {
		f.heartbeatWanted.Notify()
	}
}

func (f *follower) AwaitHeartbeat(answer *raftadapter.AppendAnswer) error {
	select {
	case *answer = <-f.heartbeatAnswer:
		return nil
	case <-f.ctx.Done():
		return ErrNotLeader
	}
}

func (f *follower) noteHeartbeat(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.state.LastContact = time.Now()
		f.alive.Notify()
	} else {
		f.state.CaughtUp = false
		f.bulk.disconnect()
	}
	switch logger := f.l.r.logger; {
	case err != nil && !f.unreachable:
		logger.Warn("cannot reach a follower", "follower", f.id.Node(), "error", err)
	case err == nil && f.unreachable:
		logger.Info("reached the follower again", "follower", f.id.Node())
	}
	f.unreachable = err != nil
}

// AwaitRecovery sends an empty append after each answered heartbeat, until one is taken. Once one has
// been refused, no log is kept for the follower.
func (f *follower) AwaitRecovery() bool {
	f.update(func() { f.state.CaughtUp = false })
	for {
		select {
		case <-f.alive:
		case <-f.ctx.Done():
			return false
		}
		if f.sendEmpty(&f.bulk, bulkTimeout, kindAppend, new(raftadapter.AppendAnswer)) == nil {
			return true
		}
		f.update(func() { f.retainFrom = 0 })
		_ = loop.Sleep(f.ctx, metronome.Until(heartbeatInterval)) // reads make heartbeats frequent
	}
}

func (f *follower) Append(request *raftadapter.AppendRequest, payload [][]byte, answer *raftadapter.AppendAnswer) error {
	defer func() {
		if f.l.announced.Load() > request.Commit {
			f.mayHaveCommitted.Notify()
		}
	}()
	committed, last := f.l.r.raft.CommitIndex(), request.LastIndex()
	return f.use(&f.bulk, func(conn *link.Conn) error {
		if err := conn.Call(bulkTimeout, kindAppend, request, answer, payload...); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.state.LastContact, f.state.CaughtUp = time.Now(), answer.Success && last >= committed
		if answer.Success {
			f.state.MatchIndex, f.retainFrom, f.commitSent = last, last, request.Commit
		}
		return nil
	})
}

// sendCommits tells the follower of each announced commit at once, unless an append has done so. Raft alone
// would leave it to the next append, which delays every pull that the follower holds.
func (f *follower) sendCommits() {
	for {
		select {
		case <-f.mayHaveCommitted:
			f.sendCommit()
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *follower) sendCommit() {
	if !f.bulk.mu.TryLock() {
		return // an append is on its way, and notifies mayHaveCommitted when it is back
	}
	defer f.bulk.mu.Unlock()
	index := min(f.l.announced.Load(), f.status().MatchIndex)
	conn, term := f.bulk.conn.Load(), f.l.r.log.Term(index)
	if index <= f.commitSent || conn == nil || term == 0 {
		return
	}
	f.commitSent = index
	notice := &raftadapter.AppendRequest{Leader: string(f.l.r.id), Term: f.l.term, Commit: index, PrevIndex: index, PrevTerm: term}
	conn.SetTimeout(bulkTimeout)
	if conn.Send(kindCommit, notice) != nil {
		f.bulk.disconnect()
	}
}
