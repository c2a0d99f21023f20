package replica

import (
	"crypto/rand"
	"strings"
)

// ID names a Raft server, as "<node name>/<random>", and is its Raft address too. A replica that
// has lost its data takes a new one.
type ID string

// NewID returns a fresh ID on the named node.
func NewID(node string) ID { return ID(node + "/" + strings.ToLower(rand.Text()[:12])) }

// Node returns the name of the node that the server is on.
func (id ID) Node() string {
	if i := strings.LastIndexByte(string(id), '/'); i >= 0 {
		return string(id[:i])
	}
	return string(id)
}

// Server is a member of the group.
type Server struct {
	ID    ID
	Voter bool
}

// Servers returns the latest configuration in this replica's log, which may not be committed yet.
func (r *Replica) Servers() (servers []Server) {
	for _, s := range r.raft.Servers() {
		servers = append(servers, Server{ID(s.ID), s.Voter})
	}
	return servers
}

// Voters returns those of Servers that vote.
func (r *Replica) Voters() (voters []ID) {
	for _, s := range r.Servers() {
		if s.Voter {
			voters = append(voters, s.ID)
		}
	}
	return voters
}

// AddNonvoter adds a server that receives the log but has no vote. Like Promote and Remove, it
// works only on the leader and returns once the change is committed.
func (r *Replica) AddNonvoter(id ID) error { return r.raft.AddServer(string(id), false) }

// Promote gives a server a vote. The caller should see that it has caught up.
func (r *Replica) Promote(id ID) error { return r.raft.AddServer(string(id), true) }

// Demote takes the vote of a server, which goes on receiving the log.
func (r *Replica) Demote(id ID) error { return r.raft.DemoteServer(string(id)) }

// Remove removes a server, which may be the leader itself.
func (r *Replica) Remove(id ID) error { return r.raft.RemoveServer(string(id)) }
