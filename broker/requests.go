package broker

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// requestTable finds a request's handler by the 16 bits of its code that the binary header keeps.
type requestTable map[int16]func(*call)

// inOrder adds a handler that runs on the connection's read goroutine, so that requests take effect
// in the order of their arrival. It must not block, and finishes the call itself.
func (t requestTable) inOrder(code int, serve func(*call)) {
	if t[int16(code)] != nil {
		panic(fmt.Sprintf("broker: request %d has two handlers", code))
	}
	t[int16(code)] = serve
}

// add adds a handler that may block. What it returns is the answer; a nil command is a bare success.
func (t requestTable) add(code int, serve func(*call) (*transport.Command, error)) {
	t.inOrder(code, func(c *call) { c.detach(func() { c.answer(serve(c)) }) })
}

// detach runs the rest of a handler on a goroutine of its own. A panic costs only the connection.
func (c *call) detach(rest func()) {
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				c.broker.config.Logger.Error("a request panicked", "code", c.Code, "panic", cause, "stack", string(debug.Stack()))
				c.Drop()
				c.conn.Close()
			}
			if c.parked {
				c.broker.parked.Add(-1)
			}
		}()
		rest()
	}()
}

// park frees a detached call's share of the connection's budget while it waits for messages.
func (c *call) park() {
	if !c.parked {
		c.parked = true
		c.broker.parked.Add(1)
		c.Park()
	}
}

// unsupportedLog remembers which codes were logged, as clients repeat some requests for ever.
type unsupportedLog struct{ codes sync.Map }

func (b *Broker) refuseUnsupported(c *call) {
	where := "a name server's"
	if c.group != nil {
		where = "a broker's"
	}
	if _, logged := b.unsupported.codes.LoadOrStore(int16(c.Code), nil); !logged {
		b.config.Logger.Warn("request not supported; further ones with this code are not logged", "code", c.Code, "client", c.conn.RemoteAddr())
	}
	c.Reply(&transport.Command{
		Code:   protocol.NotSupported,
		Remark: fmt.Sprintf("raftmq does not support request code %d on %s port; see docs/compatibility.md", c.Code, where),
	})
}
