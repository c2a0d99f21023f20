package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/founding"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
)

// Recovery says what a stopped node holds, and so what it would bring to a new cluster.
type Recovery struct {
	Node      string
	FormerID  string   // of its cluster
	NewID     string   // "" in a plan, and while other survivors have yet to found the cluster
	Abandoned []string // the members that are no survivors
	Groups    []RecoveredGroup
}

// RecoveredGroup is the end of a group's log on that node.
type RecoveredGroup struct {
	Name            string
	Term, LastIndex uint64 // LastIndex is 0 if the node has nothing of the group
	Note            string

	index  int
	server replica.ID
}

// RecoveryTarget says which node is recovered.
type RecoveryTarget struct {
	DataDir string
	// KeyIndex is the node's Config.KeyIndex.
	KeyIndex bool
	// Nodes are all the survivors, each of which is recovered. With none, this node is the only one.
	Nodes []string
}

// PlanRecovery returns what Recover would keep, and leaves the node in its cluster.
func PlanRecovery(target RecoveryTarget) (Recovery, error) { return recoverNode(target, false) }

// Recover makes a stopped node the only member of a cluster with a new id, or has it found one with the other
// survivors when they start. No former peer can join that with its data. What was committed without the survivors
// is lost. If interrupted, it must be run again.
func Recover(target RecoveryTarget) (Recovery, error) { return recoverNode(target, true) }

func recoverNode(target RecoveryTarget, carryOut bool) (r Recovery, err error) {
	dir, err := datadir.OpenExisting(target.DataDir)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	state := dir.State()
	s := stoppedNode{dir: dir, keyIndex: target.KeyIndex, roster: state.Roster}
	if state.Roster.ClusterID == "" && state.Heritage.BackupTime == 0 { // it has been recovered, and the others have not come
		s.roster = state.Heritage.Roster
	}
	if len(target.Nodes) == 0 {
		target.Nodes = []string{state.Name}
	}
	if s.survivors, err = checkHeirs(target.Nodes, state.Name); err != nil {
		return r, err
	}
	if r, err = s.inspect(); err != nil || !carryOut {
		return r, err
	}
	if len(s.survivors) > 1 {
		return r, s.bequeath(r)
	}
	r.NewID = founding.NewClusterID(RestoredAt(r.FormerID))
	return r, s.detach(r)
}

// stoppedNode is the directory of a stopped node.
type stoppedNode struct {
	dir       *datadir.Dir
	keyIndex  bool
	roster    fsm.Roster
	survivors []fsm.RosterNode
}

func (s stoppedNode) replicaConfig(index int) replica.Config {
	return replica.Config{
		Dir: s.dir.Group(index), SegmentBytes: s.roster.SegmentBytes, KeyIndex: s.keyIndex && index != fsm.MetadataIndex, Logger: slog.New(slog.DiscardHandler),
		Dial: func(context.Context, replica.ID) (net.Conn, error) { return nil, errors.New("offline") },
	}
}

func (s stoppedNode) inspect() (Recovery, error) {
	r := Recovery{Node: s.dir.State().Name, FormerID: s.roster.ClusterID}
	if r.FormerID == "" {
		return r, fmt.Errorf("%s has never been in a cluster, so there is nothing to recover", r.Node)
	}
	if err := fsm.CheckLevel(s.roster.Level); err != nil {
		return r, err
	}
	survivors := fsm.Roster{Nodes: s.survivors}.Names()
	r.Abandoned = slices.DeleteFunc(s.roster.Names(), func(name string) bool { return slices.Contains(survivors, name) })
	for _, index := range indexes(s.roster) {
		group, err := s.inspectGroup(index)
		if group.Name, group.index = s.roster.Group(index).Name, index; err != nil {
			return r, fmt.Errorf("%s: %w", group.Name, err)
		}
		if group.LastIndex == 0 {
			group.Note = describeAbsence(s.roster.PlacementOf(index).Holders, survivors, r.Node) + group.Note
		}
		r.Groups = append(r.Groups, group)
	}
	return r, nil
}

func describeAbsence(holders, survivors []string, self string) string {
	others := slices.DeleteFunc(slices.Clone(holders), func(node string) bool { return node == self })
	switch surviving := slices.DeleteFunc(slices.Clone(others), func(node string) bool { return !slices.Contains(survivors, node) }); {
	case len(surviving) > 0:
		return "nothing is here, so it would come from " + strings.Join(surviving, " or ")
	case !slices.Contains(holders, self):
		return "nothing is here, so the group would start EMPTY, unless --nodes lists one of " + strings.Join(others, ", ")
	}
	return "nothing is here, so the group would start EMPTY"
}

func (s stoppedNode) inspectGroup(index int) (RecoveredGroup, error) {
	if exists, err := s.dir.HasGroup(index); !exists {
		return RecoveredGroup{}, err
	}
	r, err := replica.Open(s.replicaConfig(index))
	if errors.Is(err, replica.ErrDamaged) {
		return RecoveredGroup{Note: ": " + err.Error()}, nil
	}
	if err != nil {
		return RecoveredGroup{}, err
	}
	status := r.Status()
	return RecoveredGroup{Term: status.LastTerm, LastIndex: status.LastIndex, server: status.ID}, r.Close()
}

// detach changes the cluster id first, so that no former peer ever meets a group that has been rewritten.
func (s stoppedNode) detach(r Recovery) error {
	err := s.dir.Update(func(state *datadir.State) error {
		state.Roster, state.Heritage = s.roster, datadir.Heritage{}
		makeSoleMember(state, r.NewID)
		return nil
	})
	if err != nil {
		return err
	}
	for _, group := range r.Groups {
		if group.LastIndex > 0 {
			err = replica.Recover(s.replicaConfig(group.index))
		} else {
			err = s.startEmpty(group.index, replica.NewID(r.Node))
		}
		if err != nil {
			return fmt.Errorf("%s: %w; run this again once that is put right", group.Name, err)
		}
	}
	return nil
}

// bequeath takes the node out of its cluster, and notes what it has for the founding of the next.
func (s stoppedNode) bequeath(r Recovery) error {
	heritage := datadir.Heritage{Roster: s.roster.Clone(), Logs: map[int]datadir.Log{}}
	heritage.Roster.Nodes = s.survivors
	for _, group := range r.Groups {
		if group.LastIndex > 0 {
			heritage.Logs[group.index] = datadir.Log{Server: string(group.server), Term: group.Term, Index: group.LastIndex}
		} else if err := s.setAside(group.index); err != nil {
			return fmt.Errorf("%s: %w", group.Name, err)
		}
	}
	return s.dir.Update(func(state *datadir.State) error {
		*state = datadir.State{Name: state.Name, Seed: string(replica.NewID(state.Name)), Heritage: heritage}
		return nil
	})
}

func (s stoppedNode) setAside(index int) error {
	exists, err := s.dir.HasGroup(index)
	if exists {
		_, err = s.dir.SetAside(index)
	}
	return err
}

func (s stoppedNode) startEmpty(index int, id replica.ID) error {
	if err := s.setAside(index); err != nil {
		return err
	}
	return replica.Create(disk.OS{}, s.dir.Group(index), id, []replica.ID{id})
}
