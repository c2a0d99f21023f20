package remoting

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/metrics"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// handler serves one request code.
type handler struct {
	name   string
	guard  guard
	serve  func(*call)
	counts *metrics.Kind
}

// requestTable finds a request's handler by the 16 bits of its code that the binary header keeps.
type requestTable struct {
	handlers map[int16]*handler
	counts   *metrics.Requests
}

// inOrder adds a handler that runs on the connection's read goroutine, so that requests take effect
// in the order of their arrival. It may wait only to be admitted, and finishes the call itself.
func (t requestTable) inOrder(code int, guard guard, serve func(*call)) {
	name := protocol.RequestNames[code]
	if t.handlers[int16(code)] != nil || name == "" {
		panic(fmt.Sprintf("broker: request %d has two handlers, or no name", code))
	}
	t.handlers[int16(code)] = &handler{name, guard, serve, t.counts.Kind(name)}
}

// add adds a handler that may block. What it returns is the answer; a nil command is a bare success.
func (t requestTable) add(code int, guard guard, serve func(*call) (*transport.Command, error)) {
	t.inOrder(code, guard, func(c *call) { c.detach(func() { c.answer(serve(c)) }) })
}

// refuse answers requests that have no meaning here with the reason.
func (t requestTable) refuse(reason string, codes ...int) {
	for _, code := range codes {
		t.inOrder(code, anyUser, func(c *call) { c.Reply(&transport.Command{Code: protocol.NotSupported, Remark: reason}) })
	}
}

// Handle implements transport.Handler.
func (p *port) Handle(request *transport.Request) {
	b := p.broker
	c := &call{Request: request, session: p.sessionOf(request.Conn), handler: p.requests.handlers[int16(request.Code)], arrived: time.Now()}
	if c.handler == nil {
		c.handler = b.unsupported
	}
	if b.config.RequireTLS && !c.conn.IsTLS() {
		c.deny(core.Forbidden.Errorf("this node takes only TLS; turn it on in the client"))
		return
	}
	if b.Stale() && !c.passesStaleNode() {
		return
	}
	c.caller = b.identify(c)
	if err := c.handler.guard(c); err != nil {
		c.deny(err)
		return
	}
	c.handler.serve(c)
}

// detach runs the rest of a handler on a goroutine of its own. A panic costs only the connection.
func (c *call) detach(rest func()) {
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				c.broker.Core.Logger.Error("a request panicked", "code", c.Code, "panic", cause, "stack", string(debug.Stack()))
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

// park frees a detached call's share of the connection's budget while it waits for messages. A call
// that has woken may still wait for memory, so the limit on held ones alone would not bound these.
func (c *call) park() {
	if !c.parked && c.broker.parked.Load() < core.MaxHeld {
		c.parked = true
		c.broker.parked.Add(1)
		c.Park()
	}
}

// unsupportedHandler logs each code once, as clients repeat some requests for ever.
func unsupportedHandler(counts *metrics.Requests) *handler {
	var codes sync.Map
	return &handler{"unsupported", anyUser, func(c *call) {
		where := "a name server's"
		if c.group != nil {
			where = "a broker's"
		}
		if _, logged := codes.LoadOrStore(int16(c.Code), nil); !logged {
			c.broker.Core.Logger.Warn("request not supported; further ones with this code are not logged", "code", c.Code, "client", c.conn.RemoteAddr())
		}
		c.Reply(&transport.Command{
			Code:   protocol.NotSupported,
			Remark: fmt.Sprintf("raftmq does not support request code %d on %s port; see docs/compatibility.md", c.Code, where),
		})
	}, counts.Kind("unsupported")}
}
