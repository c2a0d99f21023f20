package raftadapter

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// changeTimeout bounds the wait for an earlier change of the membership to commit.
const changeTimeout = 2 * time.Second

// Server is a member of the group.
type Server struct {
	ID    string
	Voter bool
}

// Servers returns the latest configuration in the log, which may not be committed yet [LatestConfiguration].
func (r *Raft) Servers() (servers []Server) {
	for _, s := range r.current.Load().lib.GetConfiguration().Configuration().Servers {
		servers = append(servers, Server{ID: string(s.ID), Voter: s.Suffrage == raft.Voter})
	}
	return servers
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

// RemoveServer returns once the removal is committed.
func (r *Raft) RemoveServer(id string) error {
	in := r.current.Load()
	return in.await(in.lib.RemoveServer(raft.ServerID(id), 0, changeTimeout))
}

// Voters returns the configuration in which those servers vote.
func Voters[ID ~string](ids ...ID) (c raft.Configuration) {
	for _, id := range ids {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	return c
}

// ForceVoters ends the log of a stopped replica with a new term in which only those servers vote.
func ForceVoters[ID ~string](files *raftstore.Store, ids ...ID) error {
	ballot, _ := files.Votes.Ballot()
	if err := files.Votes.SetTerm(ballot.Term + 1); err != nil {
		return err
	}
	last, _ := files.Log.Last()
	return files.Log.StoreLog(&raft.Log{Index: last + 1, Term: ballot.Term + 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(Voters(ids...))})
}
