package core

import "github.com/raftmq/raftmq/fsm"

// origin is the way that a session came: from which host, and to which of the node's addresses.
type origin struct{ host, listener string }

// processOf numbers the process behind a session, among those that reach this node under one client id,
// as containers often do. A process has one host, and one connection to each listener.
func (s *registrations) processOf(session Session, from origin, registration fsm.Registration) int32 {
	if p := s.bySession[session][registration.ClientGroup]; p != nil && p.registration.Client == registration.Client {
		// A process that reconnects passes for a second one, until its old connection is seen to be dead.
		if p.process != 0 && s.oneProcess(p) {
			return 0
		}
		return p.process
	}
	fits := map[int32]bool{}
	for _, p := range s.byClientGroup[registration.ClientGroup] {
		if p.registration.Client == registration.Client {
			soFar, seen := fits[p.process]
			fits[p.process] = (soFar || !seen) && p.origin.host == from.host && p.origin.listener != from.listener
		}
	}
	fitting, unused := int32(-1), int32(0)
	for process, ok := range fits {
		if ok && (fitting < 0 || process < fitting) {
			fitting = process
		}
	}
	if fitting >= 0 {
		return fitting
	}
	for _, taken := fits[unused]; taken; _, taken = fits[unused] {
		unused++
	}
	return unused
}

// oneProcess reports whether all the sessions with an attachment's client id can be one process's.
func (s *registrations) oneProcess(of *attachment) bool {
	listeners := map[string]bool{}
	for _, p := range s.byClientGroup[of.registration.ClientGroup] {
		if p.registration.Client == of.registration.Client {
			if p.origin.host != of.origin.host || listeners[p.origin.listener] {
				return false
			}
			listeners[p.origin.listener] = true
		}
	}
	return true
}

func (c *Core) warnOfSharedID(join *fsm.Join) {
	if r := join.Registration; r.ProcessNumber != 0 && !r.ClientGroup.Producer && c.Metadata.Tables().Subscribers(r).Own == nil {
		c.Logger.Warn("several processes use one client id, so they read the same queues; give each its own instance name",
			"consumer_group", r.ClientGroup.Name, "client", r.Client, "address", join.Connection.Address)
	}
}
