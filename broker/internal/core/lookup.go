package core

import (
	"context"
	"errors"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Message returns the queued record at a CommitLog offset that a client gave. It reads the
// local replica as it is, so RefreshQueues comes first.
func (g *Group) Message(ctx context.Context, work Work, offset store.LogOffset) (record.Record, Grant, error) {
	grant, err := g.Core.Admit(ctx, work, g.Store().SizeAt(offset))
	if err != nil {
		return nil, grant, err
	}
	r, err := g.Store().Lookup(offset)
	if errors.Is(err, store.ErrNoRecord) {
		err = Failed.Errorf("no message starts at offset %d of %s; the id is wrong or the message has expired: %w", offset, g.Name(), err)
	}
	return withGrant(grant, r, err)
}

// AdmitSearch admits a search of the local replica, which holds a record and one that it compares with.
func (g *Group) AdmitSearch(ctx context.Context) (Grant, error) {
	return g.Core.Admit(ctx, Reading, 2*searchBytes)
}

// AwaitIndex waits until the key index has all that the local replica has applied.
func (g *Group) AwaitIndex(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := g.Store().AwaitIndexed(ctx); err != nil {
		return Unavailable.Errorf("node %s is still building the key index of %s; try again, or ask another node: %w", g.Core.NodeName, g.Name(), err)
	}
	return nil
}
