package lookup

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// ByOffset returns the message that was stored at a CommitLog offset which a client gave. One that was
// stored there to wait may be elsewhere by now. If there is none, the error wraps store.ErrNoRecord.
func ByOffset(ctx context.Context, g *core.Group, offset store.LogOffset) (Found, error) {
	r, grant, notQueued := g.Message(ctx, core.Reading, offset)
	if notQueued == nil {
		defer grant.Release()
		return describe(g, r, Queued), nil
	}
	if !errors.Is(notQueued, store.ErrNoRecord) || offset < 0 {
		return Found{}, notQueued
	}
	found, err := unqueuedAt(ctx, g, offset)
	if errors.Is(err, store.ErrNoRecord) {
		err = notQueued
	}
	return found, err
}

func unqueuedAt(ctx context.Context, g *core.Group, offset store.LogOffset) (Found, error) {
	grant, err := g.AdmitSearch(ctx)
	if err != nil {
		return Found{}, err
	}
	defer grant.Release()
	if offset < g.Store().MinOffset() {
		return copiedForward(ctx, g, offset)
	}
	r, err := g.Store().Probe(offset)
	if err != nil || r.Queued() {
		return Found{}, cmp.Or(err, store.ErrNoRecord)
	}
	return currentState(ctx, g, r)
}

// copiedForward finds a message that has outlived the record in which it was first stored to wait.
func copiedForward(ctx context.Context, g *core.Group, origin store.LogOffset) (Found, error) {
	if row, waits := findWaiting(g, origin, 0); waits {
		return describeWaiting(g, row)
	}
	if err := g.AwaitIndex(ctx); err != nil {
		return Found{}, err
	}
	for r, err := range g.Store().CopiesOf(origin) {
		if errors.Is(err, store.ErrNoIndex) {
			break
		} else if err != nil {
			return Found{}, err
		}
		if _, retried := core.OwningGroup(r.Topic()); !retried {
			return currentState(ctx, g, r)
		}
	}
	return Found{}, store.ErrNoRecord
}

// GroupsAt returns the groups that some node serves at an address.
type GroupsAt func(netip.AddrPort) []*core.Group

// ByOffsetID returns the message of a topic that an offset id names, if it is one and is of this group.
// The id may have the address of any node, also of one that has gone. Without unqueued the message must be Queued.
func ByOffsetID(ctx context.Context, g *core.Group, servedAt GroupsAt, topic, id string, unqueued bool) ([]Found, error) {
	host, offset, malformed := record.ParseOffsetID(id)
	if malformed != nil {
		return nil, nil //nolint:nilerr // it is a unique key
	}
	found, err := ByOffset(ctx, g, store.LogOffset(offset))
	if errors.Is(err, store.ErrNoRecord) || err == nil && !unqueued && found.State != Queued {
		return nil, nil
	}
	var matches []Found
	if err == nil {
		err = found.Read(ctx, func(r record.Record) {
			stored, groups := r.Message().StoreHost, servedAt(host)
			if r.Topic() == topic && (host == stored || slices.Contains(groups, g) || len(groups) == 0 && host.Port() == stored.Port()) {
				matches = append(matches, found)
			}
		})
	}
	return matches, err
}
