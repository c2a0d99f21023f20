package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
)

const (
	// handOverTimeout is how long a leader that may not lead looks for a successor at a time, and how
	// long it then goes on if all have declined.
	handOverTimeout = time.Second
	// transferTimeout bounds each step of a transfer.
	transferTimeout = 2 * time.Second
	// recheckInterval paces the short waits of a transfer.
	recheckInterval = 5 * time.Millisecond
)

var errNoSuccessor = errors.New("no other voter is in contact and caught up")

// impairment returns why this replica should leave the leadership to another voter, or nil.
func (r *Replica) impairment() error {
	err := cmp.Or(r.config.Watchdog.worseThanOthers(), r.config.MayLead())
	if err == nil || len(r.Voters()) < 2 {
		return nil
	}
	return err
}

// Transfer hands leadership to a voter. It gives that voter a moment to catch up, and proposals
// wait while it takes over. It returns once this replica has stepped down.
func (r *Replica) Transfer(to ID) error {
	l := r.refreshView().leading
	if l == nil {
		return ErrNotLeader
	}
	if to == r.id {
		return nil
	}
	if err := l.transfer(to); err != nil {
		return fmt.Errorf("cannot transfer leadership: %w", err)
	}
	return nil
}

func (l *leadership) transfer(to ID) error {
	if !l.await(transferTimeout, func() bool { return slices.ContainsFunc(l.successors(), func(f Follower) bool { return f.ID == to }) }) {
		return fmt.Errorf("%s is not a voter that is in contact and caught up", to.Node())
	}
	l.transferring.Lock()
	defer l.transferring.Unlock()
	ctx, cancel := context.WithTimeout(l.ctx, transferTimeout)
	defer cancel()
	resume, drained := l.sequencer.drain(ctx)
	defer resume()
	switch {
	case l.ctx.Err() != nil:
		return ErrNotLeader
	case !drained:
		return errors.New("outstanding entries are not being committed")
	case !l.await(transferTimeout, func() bool { return slices.Contains(l.readySuccessors(), to) }):
		return fmt.Errorf("%s has not stored the last entries", to.Node())
	}
	return l.requestCampaign(to)
}

// readySuccessors returns the successors that hold the whole log, so that no voter can refuse them.
func (l *leadership) readySuccessors() (ids []ID) {
	last, _ := l.r.log.Last()
	for _, f := range l.successors() {
		if f.MatchIndex >= last {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// requestCampaign has a ready successor stand for election, and waits for that to end this term. It needs neither this
// replica's disk nor its Raft.
func (l *leadership) requestCampaign(to ID) error {
	err := l.r.call(l.ctx, to, kindCampaign, link.Empty{}, link.Empty{})
	if err != nil && l.ctx.Err() == nil {
		return fmt.Errorf("ask %s to stand for election: %w", to.Node(), err)
	}
	if loop.Sleep(l.ctx, transferTimeout) == nil {
		return fmt.Errorf("%s agreed to stand for election, and has not", to.Node())
	}
	return l.r.ctx.Err()
}

// acceptTransfer is the successor's end of requestCampaign.
func (r *Replica) acceptTransfer() error {
	if err := cmp.Or(r.config.Watchdog.Err(), r.impairment()); err != nil {
		return err
	}
	return r.raft.Campaign()
}

// await reports whether done came true within the limit and the term.
func (l *leadership) await(limit time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); !done(); {
		if time.Now().After(end) || loop.Sleep(l.ctx, recheckInterval) != nil {
			return false
		}
	}
	return true
}

// mayAppend reports whether this leader may add an entry now.
func (l *leadership) mayAppend() bool {
	if l.r.impairment() == nil || l.noSuccessor.Load() {
		return true
	}
	l.impaired.Notify()
	return false
}

// handOverWhileImpaired gives the leadership up whenever this replica should not have it. If every
// voter that could take over declines, it goes on leading and asks again later: a group that no
// node should lead is still better off with a leader.
func (l *leadership) handOverWhileImpaired() {
	for warned := false; l.impaired.Sleep(l.ctx, metronome.Until(tick)) == nil; {
		reason := l.r.impairment()
		if reason == nil {
			l.noSuccessor.Store(false)
			warned = false
			continue
		}
		switch err := l.handOver(); {
		case l.r.ctx.Err() != nil:
		case err == nil:
			l.r.logger.Warn("gave up the leadership", "reason", reason)
		case errors.Is(err, link.ErrRefused):
			l.noSuccessor.Store(true)
			if !warned {
				l.r.logger.Warn("this node should not lead, and does since no other will", "reason", reason, "error", err)
			}
			warned = true
			_ = loop.Sleep(l.ctx, handOverTimeout)
		}
	}
}

// handOver offers the leadership to each voter as it becomes a ready successor. The entries that are outstanding
// commit under the next leader. It returns a refusal if there was one.
func (l *leadership) handOver() error {
	l.transferring.Lock()
	defer l.transferring.Unlock()
	again := l.noSuccessor.Swap(false)
	var asked []ID
	outcome := errNoSuccessor
	l.await(handOverTimeout, func() bool {
		for _, to := range l.readySuccessors() {
			if slices.Contains(asked, to) {
				continue
			}
			asked = append(asked, to)
			if err := l.requestCampaign(to); err == nil || !errors.Is(outcome, link.ErrRefused) {
				outcome = err
			}
			if outcome == nil {
				return true
			}
		}
		// The first time, a voter that is not in contact yet is waited for.
		return len(asked) >= len(l.r.Voters())-1 || again && len(asked) >= len(l.successors()) || l.r.impairment() == nil
	})
	return outcome
}
