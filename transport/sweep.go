package transport

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const maxSweepInterval = 200 * time.Millisecond

// sweep enforces every time limit, for as long as there are connections. One
// goroutine with a coarse clock keeps timers out of the read and write paths.
func (s *Server) sweep() {
	o := &s.commons.Options
	interval := max(time.Millisecond, min(maxSweepInterval, min(o.IdleTimeout, o.WriteTimeout, o.StallTimeout)/4))
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var conns []*Conn
	for {
		select {
		case <-ticker.C:
			s.commons.clock.Add(1)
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
	shared := c.commons
	now := shared.clock.Load()
	over := func(since int64, limit time.Duration) bool {
		return since != 0 && time.Duration(now-since)*interval > limit
	}
	writing, reading := c.writingSince.Load(), c.readingSince.Load()
	switch {
	case over(writing, shared.WriteTimeout):
		c.expel(fmt.Errorf("the peer has not read its responses for %v", shared.WriteTimeout))
	case over(writing, shared.StallTimeout) && shared.outputStrained():
		c.expel(fmt.Errorf("the peer has not read its responses for %v, and others need the memory", shared.StallTimeout))
	case over(reading, shared.StallTimeout) && shared.arriving.full():
		c.expel(fmt.Errorf("the peer has stalled within a frame for %v, and others need the memory", shared.StallTimeout))
	case over(c.activeAt.Load(), shared.IdleTimeout):
		if c.end(fmt.Errorf("idle for %v", shared.IdleTimeout)) {
			shared.Logger.Debug("closed an idle connection", "remote", c.remote)
		}
	default:
		c.resumeWriter()
	}
}
