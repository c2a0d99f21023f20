package peer

import (
	"context"
	"errors"
	"net"

	"github.com/raftmq/raftmq/internal/iosync"
)

// Pool keeps one Client for each Hello, dialled on demand.
type Pool struct {
	dialer Dialer

	mu     iosync.Mutex // held while connections close
	links  map[Hello]*link
	closed bool
}

type link struct {
	dialled chan struct{} // closed once client or err is set
	cancel  context.CancelFunc
	client  *Client
	err     error
}

// NewPool returns an empty pool.
func NewPool(dialer Dialer) *Pool {
	return &Pool{dialer: dialer, links: map[Hello]*link{}}
}

// Caller calls the target of hello, which is expected at address.
func (p *Pool) Caller(address string, hello Hello) Caller {
	return func(ctx context.Context, service string, body []byte) ([]byte, error) {
		l := p.link(address, hello)
		if l == nil {
			return nil, net.ErrClosed
		}
		select {
		case <-l.dialled:
		case <-ctx.Done():
			return nil, NotSent(ctx.Err())
		}
		if l.err != nil {
			return nil, NotSent(l.err)
		}
		return l.client.Call(ctx, service, body)
	}
}

func (p *Pool) link(address string, hello Hello) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	if l := p.links[hello]; l != nil && !l.broken() {
		return l
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{dialled: make(chan struct{}), cancel: cancel}
	p.links[hello] = l
	go func() {
		defer close(l.dialled)
		defer cancel()
		var conn net.Conn
		if conn, l.err = p.dialer.Dial(ctx, address, hello); l.err == nil {
			l.client = NewClient(conn)
		}
	}()
	return l
}

func (l *link) broken() bool {
	select {
	case <-l.dialled:
		return l.err != nil || l.client.Broken()
	default:
		return false
	}
}

// Retain closes the connections to every target that keep rejects.
func (p *Pool) Retain(keep func(target string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for hello, l := range p.links {
		if keep(hello.Target) {
			continue
		}
		delete(p.links, hello)
		l.cancel()
		if <-l.dialled; l.client != nil {
			l.client.Close()
		}
	}
}

// Close closes every connection, and makes later calls fail.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Retain(func(string) bool { return false })
}

type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

// NotSent marks the failure of a call that surely has not run.
func NotSent(err error) error { return notSentError{err} }

// MayHaveRun reports whether a call that failed with err may have run.
func MayHaveRun(err error) bool {
	_, notSent := errors.AsType[notSentError](err)
	return !notSent
}
