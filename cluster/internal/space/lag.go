package space

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// SendsStopWithin is how long gossip takes to tell all nodes that no majority has space. Until then
	// some may still admit sends, so a full node does not follow.
	SendsStopWithin = 500 * time.Millisecond
	// behindAfter outlasts that. Equal disks fill together, and none of their nodes falls behind.
	behindAfter = 3 * SendsStopWithin
)

var (
	// ErrFull is why a node whose disk is full should not lead.
	ErrFull       = errors.New("its disk is full")
	errCatchingUp = errors.New("its disk was full, and it has yet to catch up")
)

// lag is the state of a node that leaves the storing of messages to the others, because its disk is full.
// It still forwards its clients' changes, and it votes.
type lag struct {
	following, dispensable atomic.Bool
	behindSince            atomic.Pointer[time.Time] // nil once it has caught up
	closedSince            time.Time                 // only TrackLag uses it
}

// KeepFollowing says that a full node takes entries in all its groups: sends have stopped, and it has space for what it lacks.
func (m *Monitor) KeepFollowing(follow bool) { m.lag.following.Store(follow) }

// Closed reports whether the node takes no entries in some group.
func (m *Monitor) Closed() bool { return m.Full() && !m.lag.following.Load() }

// SetDispensable says whether the others know that this node is full, and have the space to go on without it in all its groups.
func (m *Monitor) SetDispensable(dispensable bool) { m.lag.dispensable.Store(dispensable) }

// CheckMayLead fails while this node is full and dispensable.
func (m *Monitor) CheckMayLead() error {
	if m.Full() && m.lag.dispensable.Load() {
		return ErrFull
	}
	return nil
}

// Behind returns since when, and why, a full disk keeps this node's replicas from being current, or nil.
func (m *Monitor) Behind() (since time.Time, reason error) {
	switch fell := m.lag.behindSince.Load(); {
	case fell == nil:
		return since, nil
	case m.Full():
		return *fell, ErrFull
	default:
		return *fell, errCatchingUp
	}
}

// CheckFollowing fails while a follower applies nothing, so that nobody waits for it to.
func (m *Monitor) CheckFollowing() error {
	if m.lag.behindSince.Load() != nil && m.Closed() {
		return fmt.Errorf("the replica is behind, as %w", ErrFull)
	}
	return nil
}

// TrackLag brings Behind up to date, and reports whether that has changed. One goroutine calls it.
func (m *Monitor) TrackLag(caughtUp func() bool) (changed bool) {
	l := &m.lag
	behind := l.behindSince.Load() != nil
	switch now := time.Now(); {
	case !m.Closed():
		if l.closedSince = (time.Time{}); behind && caughtUp() {
			m.log.Info("caught up after the disk was full")
			l.behindSince.Store(nil)
			return true
		}
	case l.closedSince.IsZero():
		l.closedSince = now
	case !behind && now.Sub(l.closedSince) >= behindAfter:
		m.log.Warn("falling behind the other nodes until the disk has room")
		l.behindSince.Store(&now)
		return true
	}
	return false
}
