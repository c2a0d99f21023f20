package transport

import (
	"cmp"
	"context"
	"errors"
)

// ErrBacklog refuses a request to a peer that has left too much unread or unanswered, or a large
// one while all peers together have.
var ErrBacklog = errors.New("the peer is too far behind to take another request")

// Notify sends a one-way request. Like Go and Call, it sets opaque and flag, and
// neither changes nor keeps request. It never blocks.
func (c *Conn) Notify(request *Command) error {
	_, err := c.request(*request, nil)
	return err
}

// Go sends a request without waiting; requests go out in the order of the calls.
// done runs exactly once, when the response arrives or the connection ends, and
// must not block. It runs on the read goroutine, or before Go returns if the
// request cannot be sent.
func (c *Conn) Go(request *Command, done func(*Command, error)) {
	if _, err := c.request(*request, done); err != nil {
		done(nil, err)
	}
}

// Call sends a request and waits for its response, whatever the response's code.
func (c *Conn) Call(ctx context.Context, request *Command) (*Command, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type result struct {
		response *Command
		err      error
	}
	results := make(chan result, 1)
	opaque, err := c.request(*request, func(response *Command, err error) { results <- result{response, err} })
	if err != nil {
		return nil, err
	}
	select {
	case r := <-results:
		return r.response, r.err
	case <-ctx.Done():
		c.forget(opaque)
		return nil, ctx.Err()
	}
}

// request queues a request, which is one-way if done is nil.
func (c *Conn) request(command Command, done func(*Command, error)) (opaque int32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	crowdedOut := len(command.Body) > smallBytes && !c.sharedLimits.roomFor(len(command.Body))
	if crowdedOut || c.unsent >= c.sharedLimits.MaxConnBytes || len(c.calls) >= c.sharedLimits.MaxConnRequests {
		return 0, ErrBacklog
	}
	for taken := true; taken; _, taken = c.calls[c.lastOpaque] {
		c.lastOpaque++
	}
	command.Opaque, command.Flag = c.lastOpaque, 0
	command.Version = cmp.Or(command.Version, Version)
	if done == nil {
		command.Flag = flagOneWay
	}
	if err := c.enqueue(&command, c.encoding); err != nil || done == nil {
		return 0, err
	}
	if c.calls == nil {
		c.calls = make(map[int32]func(*Command, error))
	}
	c.calls[c.lastOpaque] = done
	c.wake.Notify() // the reader now has callHeadroom
	return c.lastOpaque, nil
}

// forget removes a call and returns its callback, or nil if it has none any more.
func (c *Conn) forget(opaque int32) func(*Command, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	done := c.calls[opaque]
	delete(c.calls, opaque)
	return done
}

// complete delivers a response. One that nobody waits for is ignored.
func (c *Conn) complete(response *Command) {
	if done := c.forget(response.Opaque); done != nil {
		c.guard(func() { done(response, nil) })
	}
}

func (c *Conn) failCalls() {
	c.mu.Lock()
	calls, err := c.calls, c.err
	c.calls = nil
	c.mu.Unlock()
	for _, done := range calls {
		c.guard(func() { done(nil, err) })
	}
}

func (c *Conn) owesResponse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls) > 0
}
