package transport

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
)

const (
	// batchBytes is how much output lazy replies are built up to before a write.
	batchBytes = 64 << 10
	// maxPooledBytes keeps the rare huge buffer out of outputPool.
	maxPooledBytes = 1 << 20
)

var outputPool = sync.Pool{New: func() any { return new([]byte) }}

type lazyReply struct {
	request *Request
	bytes   int
	build   func() *Command
}

// enqueue encodes a command for the writer. It needs mu and an open connection.
func (c *Conn) enqueue(command *Command, encoding Encoding) error {
	if c.queued == nil {
		c.queued = outputPool.Get().(*[]byte)
	}
	before := len(*c.queued)
	var err error
	*c.queued, err = appendFrame(*c.queued, command, encoding, c.sharedLimits.MaxFrameBytes)
	c.addUnsent(len(*c.queued) - before)
	c.startWriter()
	return err
}

func (c *Conn) addUnsent(n int) {
	c.unsent += n
	c.sharedLimits.unsentBytes.Add(int64(n))
}

// startWriter needs mu and an open connection.
func (c *Conn) startWriter() {
	if !c.writing {
		c.writing = true
		c.writers.Add(1)
		go c.write()
	}
}

// write runs until it has nothing to do. All that is queued during one system
// call goes out in the next.
func (c *Conn) write() {
	defer c.writers.Done()
	runtime.Gosched() // so that goroutines which are ready add their output first
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case len(c.lazy) > 0 && c.unsent < batchBytes && c.sharedLimits.roomFor(c.lazy[0].bytes):
			c.buildNext()
		case c.queued != nil:
			c.sendQueued()
		default:
			c.writing = false // the sweeper comes back for any lazy replies left
			c.progressed()
			return
		}
	}
}

// buildNext needs mu, and lets go of it while it builds.
func (c *Conn) buildNext() {
	next := c.lazy[0]
	c.lazy[0] = lazyReply{}
	c.lazy = c.lazy[1:]
	c.sharedLimits.lazyReplies.Add(-1)
	c.wake.Notify()
	if next.request.finished {
		return
	}
	c.sharedLimits.unsentBytes.Add(int64(next.bytes))
	defer c.sharedLimits.unsentBytes.Add(-int64(next.bytes))
	c.mu.Unlock()
	defer c.mu.Lock()
	var response *Command
	if !c.guard(func() { response = next.build() }) {
		next.request.Drop()
	} else if response != nil {
		next.request.Reply(response)
	}
}

// sendQueued needs mu, and lets go of it while it writes.
func (c *Conn) sendQueued() {
	batch := c.queued
	c.queued = nil
	c.mu.Unlock()
	err := c.send(*batch)
	c.mu.Lock()
	if err != nil && c.err == nil {
		// The reader ends the connection, after whatever the peer sent before it left.
		c.stopSending(err)
	}
	c.recycle(batch)
	c.wake.Notify()
}

func (c *Conn) send(b []byte) error {
	defer c.writingSince.Store(0)
	for len(b) > 0 {
		now := c.sharedLimits.clock.Load()
		c.writingSince.Store(now)
		c.activeAt.Store(now)
		n, err := c.socket.Write(b[:min(len(b), progressBytes)])
		if err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}

// recycle needs mu.
func (c *Conn) recycle(batch *[]byte) {
	c.addUnsent(-len(*batch))
	if cap(*batch) <= maxPooledBytes {
		*batch = (*batch)[:0]
		outputPool.Put(batch)
	}
}

// stopSending discards all output, present and future. It needs mu.
func (c *Conn) stopSending(cause error) {
	if c.err = cause; !errors.Is(cause, ErrClosed) {
		c.err = fmt.Errorf("%w: %w", ErrClosed, cause)
	}
	if c.queued != nil {
		c.recycle(c.queued)
		c.queued = nil
	}
	for _, l := range c.lazy {
		l.request.finish()
	}
	c.sharedLimits.lazyReplies.Add(-int64(len(c.lazy)))
	c.lazy = nil
}

// resumeWriter retries lazy replies that were put off for want of shared memory.
func (c *Conn) resumeWriter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.lazy) > 0 {
		c.startWriter()
	}
}

// Flush waits until the socket has taken all output, as it must have before a
// Close that follows Notify.
func (c *Conn) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.await(ctx, c.flushed)
}

func (c *Conn) flushed() bool { return !c.writing && len(c.lazy) == 0 }

// await returns nil once the connection is open and settled. It needs mu, and
// lets go of it while it waits.
func (c *Conn) await(ctx context.Context, settled func() bool) error {
	for c.err == nil && !settled() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if c.progress == nil {
			c.progress = make(chan struct{})
		}
		progress := c.progress
		c.mu.Unlock()
		select {
		case <-progress:
		case <-c.done:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return c.err
}
