package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	redialInterval = 50 * time.Millisecond
	// forwardTimeout drops a connection that brings no outcome, whether it is idle or dead, in
	// time for its batches to be sent again on a new one.
	forwardTimeout = 2 * time.Second
)

// run sends batches to each leader in turn.
func (p *proposer) run() {
	defer p.close()
	for p.r.ctx.Err() == nil {
		switch v := p.r.view.Load(); {
		case v.leading != nil:
			v.leading.sequencer.run()
		case v.leader == "":
			<-v.ctx.Done()
		case p.awaitWork(v):
			if err := p.forward(v); v.ctx.Err() == nil {
				p.r.logger.Debug("cannot forward to the leader", "leader", v.leader.Node(), "error", err)
				_ = loop.Sleep(v.ctx, redialInterval)
			}
		}
	}
}

func (p *proposer) awaitWork(v *view) bool {
	for {
		if p.busy(v.term) {
			return true
		}
		select {
		case <-p.wake:
		case <-v.ctx.Done():
			return false
		}
	}
}

// sendBatches sends the batches that an earlier connection may have lost, and then each new one. The
// leader drops those that it has had.
func (p *proposer) sendBatches(ctx context.Context, term uint64, conn *link.Conn) error {
	for _, b := range p.unresolved(term) {
		if err := conn.Send(kindBatch, &b); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		if b, ok := p.nextBatch(term); ok {
			if err := conn.Send(kindBatch, &b); err != nil {
				return err
			}
			continue
		}
		select {
		case <-p.wake:
			gather()
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// forward serves one connection to a remote leader, until it or the view ends.
func (p *proposer) forward(v *view) error {
	ctx, cancel := context.WithCancelCause(v.ctx)
	defer cancel(nil)
	conn, err := p.r.dial(ctx, v.leader)
	if err != nil {
		return err
	}
	if err := conn.Send(kindForward, &forwarding{Origin: p.origin, Term: v.term}); err != nil {
		return err
	}
	p.r.spawn(func() { cancel(p.readOutcomes(conn)) })
	return p.sendBatches(ctx, v.term, conn)
}

func (p *proposer) readOutcomes(conn *link.Conn) error {
	for {
		conn.SetTimeout(forwardTimeout)
		var o outcome
		if err := receive(conn, kindOutcome, &o); err != nil {
			return err
		}
		p.resolve(o)
	}
}

func receive(conn *link.Conn, kind link.Kind, message codec.Value) error {
	frame, err := conn.Receive()
	if err != nil {
		return err
	}
	if frame.Kind != kind {
		return fmt.Errorf("got a message of kind %d instead of %d", frame.Kind, kind)
	}
	return codec.Decode(frame.Message, message)
}

// serveForwarding is the leader's end of forward.
func (r *Replica) serveForwarding(conn *link.Conn, from forwarding) error {
	l := r.leadership(from.Term)
	if l == nil {
		return ErrNotLeader
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	outcomes, unsubscribe := l.sequencer.subscribe(from.Origin)
	defer unsubscribe()
	context.AfterFunc(ctx, conn.Close)
	r.spawn(func() {
		defer cancel()
		for {
			select {
			case o := <-outcomes:
				if conn.Send(kindOutcome, &o) != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		var b batch
		if err := receive(conn, kindBatch, &b); err != nil {
			return err
		}
		if b.Origin != from.Origin || b.bytes() > MaxCommandBytes+batchBytes {
			return errors.New("a forwarded batch is too large or from another proposer")
		}
		if err := l.sequencer.submit(b); err != nil {
			return err
		}
	}
}
