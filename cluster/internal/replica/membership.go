package replica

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

func (r *Replica) voters() (voters []ID) {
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

// Remove removes a server, which may be the leader itself.
func (r *Replica) Remove(id ID) error { return r.raft.RemoveServer(string(id)) }
