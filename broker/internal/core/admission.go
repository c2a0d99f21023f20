package core

import (
	"context"
	"time"
)

// Work is what memory is wanted for. Each kind has budgets of its own, so that work which waits for
// Raft or for a client does not hold up work which waits for neither.
//
// Whoever holds a Grant may ask only for a kind further down this list, so waiting cannot deadlock.
type Work int

// The kinds of work.
const (
	// Arriving holds a large gRPC request, from when its size is known until it is answered.
	Arriving Work = iota
	// Reporting builds an answer for an operator, and may wait for anything.
	Reporting
	// Delivering holds such an answer, or received messages, while the client takes them.
	Delivering
	// Inflating holds a body that a producer sent compressed, until its send is admitted.
	Inflating
	// Relaying holds a producer's message until another node has stored it.
	Relaying
	// Sending holds a producer's records until they are committed.
	Sending
	// Copying holds stored records until their copies are committed or passed on.
	Copying
	// Reading holds stored records while they are examined or encoded, and waits only for the disk.
	Reading
	workKinds
)

const (
	// smallWorkBytes divides each kind's two budgets, so that ordinary messages never queue behind large ones.
	smallWorkBytes = 1 << 20
	// budgetBytes holds three of the default largest message. Each byte stands for about four in the
	// heap: the record, its new form, the command and the Raft entry.
	budgetBytes = 16 << 20
	// ReportBytes stands for an answer that grows with the number of topics or offsets. Two are built at once.
	ReportBytes = budgetBytes / 2
	// searchBytes stands for a read that learns the size of each record only as it goes.
	searchBytes = 4 << 20
)

// claimEnds is where one connection's latest claim on each budget ends.
type claimEnds [workKinds][2]int64

type admission struct {
	budgets [workKinds][2]budget // for small work, and for large
	others  claimEnds
}

func newAdmission() *admission {
	a := new(admission)
	for work := range workKinds {
		limit := budgetBytes
		if work == Arriving || work == Relaying || work == Sending || work == Delivering { // which make fewer copies
			limit *= 2
		}
		a.budgets[work][0].limit, a.budgets[work][1].limit = limit, limit
	}
	// Every node's large copies queue at one leader, and each must commit within a proposal's timeout.
	a.budgets[Copying][1].limit = budgetBytes / 2
	return a
}

// Grant is admitted memory. The zero Grant, which comes with an error, holds none.
type Grant struct {
	budget *budget
	bytes  int
}

// Release gives the memory back. Call it once.
func (g Grant) Release() {
	if g.budget != nil {
		g.budget.give(g.bytes)
	}
}

// Admit waits until the node has memory for that many bytes of some work. It fails only if ctx ends.
// Whatever reads, copies or proposes messages passes here first, whichever protocol asked for it.
func (c *Core) Admit(ctx context.Context, work Work, bytes int) (Grant, error) {
	asker := &c.admission.others
	if conn, known := ctx.Value(connectionKey{}).(*connection); known {
		asker = &conn.claims
	}
	size := 0
	if bytes > smallWorkBytes {
		size = 1
	}
	b := &c.admission.budgets[work][size]
	if err := b.take(ctx, &asker[work][size], bytes); err != nil {
		return Grant{}, Busy.Errorf("the request ended while it waited for memory behind others; try again: %w", err)
	}
	return Grant{b, bytes}, nil
}

// AwaitingAdmission returns how many calls of Admit wait.
func (c *Core) AwaitingAdmission() (count int) {
	for work := range workKinds {
		waiting, _ := c.Awaiting(work)
		count += waiting
	}
	return count
}

// Awaiting returns how many of them wait for some work, and how long the oldest has.
func (c *Core) Awaiting(work Work) (count int, longest time.Duration) {
	small, smallWait := c.admission.budgets[work][0].waiters()
	large, largeWait := c.admission.budgets[work][1].waiters()
	return small + large, max(smallWait, largeWait)
}

// withGrant passes on the result of a read with its Grant, which it releases if the read failed.
func withGrant[T any](grant Grant, result T, err error) (T, Grant, error) {
	if err != nil {
		grant.Release()
		return result, Grant{}, err
	}
	return result, grant, nil
}
