package transport

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

const maxSweepInterval = 200 * time.Millisecond

var errStalled = errors.New("the peer stalled")

// sweep enforces every time limit, for as long as there are connections. One
// goroutine with a coarse clock keeps timers out of the read and write paths.
func (s *Server) sweep() {
	o := &s.sharedLimits.Options
	interval := max(time.Millisecond, min(maxSweepInterval, min(o.IdleTimeout, o.WriteTimeout, o.StallTimeout)/4))
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var conns []*Conn
	for {
		select {
		case <-ticker.C:
			s.sharedLimits.clock.Add(1)
		case <-s.emptied:
		}
		if conns = s.toSweep(conns[:0]); len(conns) == 0 {
			return
		}
		for _, c := range conns {
			c.sweep(interval)
		}
		clear(conns)
	}
}

// toSweep lists the connections. If there are none, the sweeper must return.
func (s *Server) toSweep(conns []*Conn) []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeping = len(s.conns) > 0
	return slices.AppendSeq(conns, maps.Keys(s.conns))
}

func (c *Conn) sweep(interval time.Duration) {
	shared := c.sharedLimits
	now := shared.clock.Load()
	over := func(since int64, limit time.Duration) bool {
		return since != 0 && time.Duration(now-since)*interval > limit
	}
	writing, reading := c.writingSince.Load(), c.readingSince.Load()
	switch {
	case over(writing, shared.WriteTimeout):
		c.end(fmt.Errorf("%w: it has not read its responses for %v", errStalled, shared.WriteTimeout))
	case over(writing, shared.StallTimeout) && shared.outputStrained():
		c.end(fmt.Errorf("%w: it has not read its responses for %v, and others need the memory", errStalled, shared.StallTimeout))
	case over(reading, shared.StallTimeout) && shared.arriving.full():
		c.end(fmt.Errorf("%w within a frame for %v, and others need the memory", errStalled, shared.StallTimeout))
	case over(c.activeAt.Load(), shared.IdleTimeout):
		c.end(fmt.Errorf("idle for %v", shared.IdleTimeout))
	default:
		c.resumeWriter()
	}
}
