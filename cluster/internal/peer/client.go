package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Client makes concurrent calls over one connection.
type Client struct {
	conn     net.Conn
	outgoing chan *request
	lastID   atomic.Uint64
	waiting  sync.Map // request id to chan *response
	running  sync.WaitGroup

	life context.Context // ends, with the cause, when the connection does
	end  context.CancelCauseFunc
}

// NewClient takes over a connection that Dial made.
func NewClient(conn net.Conn) *Client {
	c := &Client{conn: conn, outgoing: make(chan *request)}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.running.Go(func() { c.fail(c.read()) })
	c.running.Go(func() { c.fail(c.write()) })
	return c
}

// Call returns a handler's answer, or its error as text. After any other error the handler may or may not have run.
func (c *Client) Call(ctx context.Context, service string, body []byte) ([]byte, error) {
	if err := checkBody("request", body); err != nil {
		return nil, err
	}
	// The body is copied, as the writer may still hold it when ctx ends.
	r := &request{id: c.lastID.Add(1), service: service, body: append([]byte(nil), body...)}
	if deadline, ok := ctx.Deadline(); ok {
		r.timeout = max(time.Until(deadline), 1)
	}
	answered := make(chan *response, 1)
	c.waiting.Store(r.id, answered)
	defer c.waiting.Delete(r.id)
	for outgoing := c.outgoing; ; {
		select {
		case outgoing <- r:
			outgoing = nil
		case answer := <-answered:
			return answer.result()
		case <-ctx.Done():
			if outgoing == nil && r.timeout > 0 && errors.Is(ctx.Err(), context.Canceled) {
				go c.cancel(r.id)
			}
			return nil, ctx.Err()
		case <-c.life.Done():
			if len(answered) > 0 {
				return (<-answered).result()
			}
			return nil, context.Cause(c.life)
		}
	}
}

func (c *Client) cancel(id uint64) {
	select {
	case c.outgoing <- &request{id: id}:
	case <-c.life.Done():
	}
}

func (r *response) result() ([]byte, error) {
	if r.failed {
		return nil, errors.New(string(r.body))
	}
	return r.body, nil
}

// Broken reports whether the connection has ended.
func (c *Client) Broken() bool { return c.life.Err() != nil }

// Close ends the connection, and with it the calls in flight.
func (c *Client) Close() {
	c.fail(net.ErrClosed)
	c.running.Wait()
}

func (c *Client) fail(err error) {
	c.end(fmt.Errorf("lost the connection to %s: %w", c.conn.RemoteAddr(), err))
	_ = c.conn.Close()
}

func (c *Client) read() error {
	for input := bufio.NewReader(c.conn); ; {
		answer := new(response)
		if err := readFrame(input, answer, maxCallFrameBytes); err != nil {
			return err
		}
		if answered, ok := c.waiting.LoadAndDelete(answer.id); ok {
			answered.(chan *response) <- answer
		}
	}
}

func (c *Client) write() error {
	for {
		select {
		case r := <-c.outgoing:
			if err := send(c.conn, r); err != nil {
				return err
			}
		case <-c.life.Done():
			return net.ErrClosed
		}
	}
}
