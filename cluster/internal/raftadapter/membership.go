package raftadapter

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// changeTimeout bounds the wait for an earlier change of the membership to commit.
const changeTimeout = 2 * time.Second

// Servers returns the latest configuration in the log, which may not be committed yet [LatestConfiguration].
func (r *Raft) Servers() []raftstore.Server {
	return serversOf(r.current.Load().lib.GetConfiguration().Configuration())
}

// AddServer adds a server, or gives one that is there a vote. It returns once the change is committed.
func (r *Raft) AddServer(id string, voter bool) error {
	in := r.current.Load()
	add := in.lib.AddNonvoter
	if voter {
		add = in.lib.AddVoter
	}
	return in.await(add(raft.ServerID(id), raft.ServerAddress(id), 0, changeTimeout))
}

// DemoteServer takes a server's vote, and returns once that is committed.
func (r *Raft) DemoteServer(id string) error {
	in := r.current.Load()
	return in.await(in.lib.DemoteVoter(raft.ServerID(id), 0, changeTimeout))
}

// RemoveServer returns once the removal is committed.
func (r *Raft) RemoveServer(id string) error {
	in := r.current.Load()
	return in.await(in.lib.RemoveServer(raft.ServerID(id), 0, changeTimeout))
}

// EncodeServers returns the data of a configuration entry [EntryFormat].
func EncodeServers(servers []raftstore.Server) []byte {
	return raft.EncodeConfiguration(configurationOf(servers))
}

// DecodeServers reverses EncodeServers.
func DecodeServers(data []byte) []raftstore.Server { return serversOf(raft.DecodeConfiguration(data)) }

func serversOf(c raft.Configuration) []raftstore.Server {
	servers := make([]raftstore.Server, len(c.Servers))
	for i, s := range c.Servers {
		servers[i] = raftstore.Server{ID: string(s.ID), Voter: s.Suffrage == raft.Voter}
	}
	return servers
}

func configurationOf(servers []raftstore.Server) (c raft.Configuration) {
	suffrage := map[bool]raft.ServerSuffrage{true: raft.Voter, false: raft.Nonvoter}
	for _, s := range servers {
		c.Servers = append(c.Servers, raft.Server{Suffrage: suffrage[s.Voter], ID: raft.ServerID(s.ID), Address: raft.ServerAddress(s.ID)})
	}
	return c
}
