package replica

import (
	"context"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/loop"
)

// readTimeout drops a connection that brings no read index, in time to ask again on a new one.
const readTimeout = time.Second

// AwaitReadIndex returns once the local FSM has applied all that was acknowledged anywhere before the
// call, and whichever of this replica's earlier proposals will ever commit. Unlike Barrier it
// usually writes nothing. A leader of the first release cannot serve it.
func (r *Replica) AwaitReadIndex(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, proposalTimeout, ErrUnavailable)
	defer cancel()
	known, err := r.proposer.awaitEarlier(ctx)
	if err != nil {
		return err
	}
	if !known {
		return r.Barrier(ctx) // which that proposal can no longer follow
	}
	index, err := r.reader.await(ctx)
	if err != nil {
		return err
	}
	return r.awaitApplied(ctx, index)
}

// AwaitProposals returns once this replica's earlier proposals have been answered. It asks no peer, so it
// also works for a replica that its group has removed.
func (r *Replica) AwaitProposals(ctx context.Context) error {
	_, err := r.proposer.awaitEarlier(ctx)
	return err
}

// awaitApplied commits a barrier if the index is slow to be applied. A follower that has restarted or missed a
// notice would otherwise hear of that commit only with Raft's next idle append.
func (r *Replica) awaitApplied(ctx context.Context, index uint64) error {
	if r.machine.applied.Load() >= index {
		return nil
	}
	soon, cancel := context.WithTimeout(ctx, heartbeatInterval)
	defer cancel()
	if r.machine.await(soon, index) != nil && ctx.Err() == nil && r.raft.CommitIndex() < index {
		return r.Barrier(ctx)
	}
	return r.machine.await(ctx, index)
}

// reader gets read indexes from the leader. One question serves all the reads that came before it was asked.
type reader struct {
	r        *Replica
	wake     loop.Signal
	answered loop.Broadcast

	mu      sync.Mutex
	waiting int
	// Reads are numbered. index is good for those up to served.
	latest, served, index uint64
}

func newReader(r *Replica) *reader { return &reader{r: r, wake: loop.NewSignal()} }

func (d *reader) await(ctx context.Context) (index uint64, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest++
	d.waiting++
	defer func() { d.waiting-- }()
	d.wake.Notify()
	for number := d.latest; d.served < number; {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		} else if d.r.ctx.Err() != nil {
			return 0, ErrUnavailable
		}
		answered := d.answered.Next()
		d.mu.Unlock()
		select {
		case <-answered:
		case <-ctx.Done():
		case <-d.r.ctx.Done():
		}
		d.mu.Lock()
	}
	return d.index, nil
}

// run asks each leader in turn.
func (d *reader) run() {
	for d.r.ctx.Err() == nil {
		switch v := d.r.view.Load(); {
		case v.leading != nil:
			_ = d.serve(v.ctx, func() (uint64, error) { return v.leading.readIndex(v.ctx) })
			<-v.ctx.Done()
		case v.leader == "":
			<-v.ctx.Done()
		default:
			if err := d.askRemote(v); v.ctx.Err() == nil {
				d.r.logger.Debug("cannot get a read index from the leader", "leader", v.leader.Node(), "error", err)
				_ = loop.Sleep(v.ctx, redialInterval)
			}
		}
	}
}

// askRemote serves reads over one connection, until it or the view ends.
func (d *reader) askRemote(v *view) error {
	if _, err := d.awaitWork(v.ctx); err != nil {
		return err
	}
	conn, err := d.r.dial(v.ctx, v.leader)
	if err != nil {
		return err
	}
	defer conn.Close()
	return d.serve(v.ctx, func() (uint64, error) {
		var answer readIndex
		err := conn.Call(readTimeout, kindRead, &readRequest{Term: v.term}, &answer)
		return answer.Index, err
	})
}

func (d *reader) serve(ctx context.Context, ask func() (uint64, error)) error {
	for {
		latest, err := d.awaitWork(ctx)
		if err != nil {
			return err
		}
		index, err := ask()
		if err != nil {
			return err
		}
		d.mu.Lock()
		d.served, d.index = latest, index
		d.mu.Unlock()
		d.answered.Fire()
	}
}

// awaitWork returns the number of the latest read, once one waits that has not been served.
func (d *reader) awaitWork(ctx context.Context) (uint64, error) {
	for ctx.Err() == nil {
		d.mu.Lock()
		latest, wanted := d.latest, d.waiting > 0 && d.latest > d.served
		d.mu.Unlock()
		if wanted {
			return latest, nil
		}
		select {
		case <-d.wake:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

// readIndex answers a follower's reader.
func (s *session) readIndex(m *readRequest, _ link.Frame) (*readIndex, error) {
	l := s.r.leadership(m.Term)
	if l == nil {
		return nil, ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(l.ctx, readTimeout)
	defer cancel()
	index, err := l.readIndex(ctx)
	if err == nil {
		l.announce(index)
	}
	return &readIndex{index}, err
}

// readIndex returns a commit index that covers all that any replica had applied before the call. For that,
// an entry of this term must be committed, and a majority must have been in this term since the call began.
// ctx must end with the leadership.
func (l *leadership) readIndex(ctx context.Context) (uint64, error) {
	round := l.round.Add(1)
	for _, id := range l.r.Voters() {
		if id != l.r.id {
			l.follower(id).hasten()
		}
	}
	for {
		progressed := l.progressed.Next()
		if l.committed.Load() > 0 && l.confirmed(round) {
			index := l.r.raft.CommitIndex()
			if leader, term := l.r.raft.Leader(); ID(leader) != l.r.id || term != l.term {
				return 0, ErrNotLeader // so its own vote does not count, and the index may be another leader's
			}
			return index, nil
		}
		select {
		case <-progressed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// confirmed reports whether a majority of the voters have accepted a heartbeat that was sent in that round or later.
func (l *leadership) confirmed(round uint64) bool {
	voters, agreeing := l.r.Voters(), 0
	for _, id := range voters {
		if id == l.r.id || l.follower(id).confirmedRound.Load() >= round {
			agreeing++
		}
	}
	return agreeing > len(voters)/2
}
