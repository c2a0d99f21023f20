package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/transport"
)

// report is add for a request whose answer grows with the number of topics, groups or offsets.
func (t requestTable) report(code int, guard guard, serve func(*call) (*transport.Command, error)) {
	t.inOrder(code, guard, func(c *call) {
		c.inTurn(func() {
			grant, err := c.broker.Core.Admit(c.ctx, core.Reporting, core.ReportBytes)
			if err != nil {
				c.answer(nil, err)
				return
			}
			defer grant.Release()
			response, err := serve(c)
			if err != nil {
				c.answer(nil, err)
			} else if c.mayProceed(len(response.Body)) {
				c.Reply(response)
			}
		})
	})
}

// inTurn is detach for one request of a connection at a time, each once the client has taken the
// last one's answer. So a client that does not read holds one answer, and no share of a budget.
func (c *call) inTurn(rest func()) {
	c.detach(func() {
		c.turn.Lock()
		defer c.turn.Unlock()
		if c.mayProceed(0) {
			rest()
		}
	})
}

// mayProceed is awaitOutput that finishes the call if the client has left, or access control has come on and refuses it.
func (c *call) mayProceed(outputBytes int) bool {
	if !c.awaitOutput(outputBytes) {
		c.Drop()
		return false
	}
	err := c.guardAgain()
	if err != nil {
		c.deny(err)
	}
	return err == nil
}

// awaitOutput waits until there is room for that much output, and reports whether the client is still there.
func (c *call) awaitOutput(bytes int) bool {
	room := make(chan struct{})
	c.ReplyLazily(bytes, func() *transport.Command {
		close(room)
		return nil
	})
	select {
	case <-room:
		return true
	case <-c.conn.Done():
		return false
	}
}
