package pop

import (
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/store"
)

// claims keeps this node's concurrent pops from offering the same messages. A node's commands commit in
// order, so a pop may offer what follows the messages that those ahead of it expect to take. A wrong guess
// costs only a repeat, since the FSM takes nothing from an offer that leaves a gap.
type claims struct {
	submitting iosync.Mutex // so that pops are submitted in the order of their claims

	mu      sync.Mutex
	byQueue map[claimKey]*claim
}

type claimKey struct {
	group *core.Group
	queue fsm.ConsumerGroupQueue
}

// claim is what the pops that are being committed expect of one queue.
type claim struct {
	pops int
	// end follows the last message that they expect. Each wrong guess sets it to 0, and begins an era.
	end store.QueueOffset
	era int
	// settled closes when the next of them ends.
	settled chan struct{}
}

// share is one pop's part in a claim.
type share struct {
	key           claimKey
	era, messages int
}

// lookUp returns a nil channel if no pop of the queue is being committed.
func (c *claims) lookUp(key claimKey) (end store.QueueOffset, settled <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if claimed := c.byQueue[key]; claimed != nil {
		return claimed.end, claimed.settled
	}
	return 0, nil
}

// do commits a pop, unless others have claimed all that it offers since it was prepared.
func (c *claims) do(g *core.Group, found *candidates, popped *fsm.Popped) (submitted bool, _ error) {
	outcome := make(chan error, 1)
	c.submitting.Lock()
	shares := c.add(g, found.command)
	if submitted = len(shares) > 0 || found.redelivers; submitted {
		g.Submit(found.command, popped, func(err error) {
			c.settle(shares, popped.Deliveries, err)
			outcome <- err
		})
	}
	c.submitting.Unlock()
	if !submitted {
		return false, nil
	}
	return true, <-outcome
}

// add claims the messages that the FSM will give a pop if all goes as expected.
func (c *claims) add(g *core.Group, command *fsm.Pop) (shares []share) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byQueue == nil {
		c.byQueue = map[claimKey]*claim{}
	}
	room := fsm.PopRoom{Limit: command.Limit}
	for i := 0; i < len(command.Offers) && !room.Full(); i++ {
		offer := &command.Offers[i]
		key := claimKey{g, fsm.ConsumerGroupQueue{Topic: command.Topic, ConsumerGroup: command.ConsumerGroup, Queue: offer.Queue}}
		claimed := c.byQueue[key]
		if claimed == nil {
			claimed = &claim{settled: make(chan struct{})}
			c.byQueue[key] = claimed
		} else if command.Ordered || offer.To <= claimed.end {
			continue
		}
		messages, end := 0, offer.To
		for _, match := range offer.Matches {
			if match.Offset < claimed.end {
				continue
			} else if !room.Take(match.Size) {
				end = match.Offset
				break
			}
			messages++
		}
		claimed.end, claimed.pops = end, claimed.pops+1
		shares = append(shares, share{key, claimed.era, messages})
	}
	return shares
}

// settle ends a pop's shares.
func (c *claims) settle(shares []share, deliveries []fsm.Delivery, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range shares {
		claimed := c.byQueue[s.key]
		close(claimed.settled)
		if claimed.pops--; claimed.pops == 0 {
			delete(c.byQueue, s.key)
			continue
		}
		claimed.settled = make(chan struct{})
		taken := 0
		for _, d := range deliveries {
			if d.Queue == s.key.queue.Queue && d.Redeliveries == 0 {
				taken, claimed.end = taken+1, max(claimed.end, d.Offset+1) // further on if another node's pop came first
			}
		}
		if (err != nil || taken < s.messages) && s.era == claimed.era {
			claimed.end, claimed.era = 0, claimed.era+1
		}
	}
}
