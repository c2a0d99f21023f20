package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
)

// Recovery says what a stopped node holds, and so what a cluster made of it alone would have.
type Recovery struct {
	Node      string
	FormerID  string   // of its cluster
	NewID     string   // "" in a plan
	Abandoned []string // the other members
	Groups    []RecoveredGroup
}

// RecoveredGroup is the end of a group's log on that node.
type RecoveredGroup struct {
	Name            string
	Term, LastIndex uint64 // LastIndex is 0 if the node has nothing of the group
	Note            string
}

// PlanRecovery returns what Recover would keep, and leaves the node in its cluster.
// keyIndex is the node's Config.KeyIndex.
func PlanRecovery(dataDir string, keyIndex bool) (Recovery, error) {
	return recoverNode(dataDir, keyIndex, false)
}

// Recover makes a stopped node the only member of a cluster with a new id, which no former peer can
// join with its data. What was committed without this node is lost. If interrupted, it must be run again.
func Recover(dataDir string, keyIndex bool) (Recovery, error) {
	return recoverNode(dataDir, keyIndex, true)
}

func recoverNode(dataDir string, keyIndex, carryOut bool) (r Recovery, err error) {
	dir, err := datadir.OpenExisting(dataDir)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	s := stoppedNode{dir: dir, keyIndex: keyIndex}
	if r, err = s.inspect(); err != nil || !carryOut {
		return r, err
	}
	r.NewID = restoredID(RestoredAt(r.FormerID))
	return r, s.detach(r)
}

// stoppedNode is the directory of a stopped node.
type stoppedNode struct {
	dir      *datadir.Dir
	keyIndex bool
}

func (s stoppedNode) replicaConfig(index int) replica.Config {
	return replica.Config{
		Dir: s.dir.Group(index), SegmentBytes: s.dir.State().Roster.SegmentBytes, KeyIndex: s.keyIndex, Logger: slog.New(slog.DiscardHandler),
		Dial: func(context.Context, replica.ID) (net.Conn, error) { return nil, errors.New("offline") },
	}
}

func (s stoppedNode) inspect() (Recovery, error) {
	state := s.dir.State()
	r := Recovery{Node: state.Name, FormerID: state.Roster.ClusterID}
	if r.FormerID == "" {
		return r, fmt.Errorf("%s has never been in a cluster, so there is nothing to recover", r.Node)
	}
	if err := fsm.CheckLevel(state.Roster.Level); err != nil {
		return r, err
	}
	r.Abandoned = slices.DeleteFunc(state.Roster.Names(), func(name string) bool { return name == r.Node })
	for index, listed := range state.Roster.Groups {
		group, err := s.inspectGroup(index)
		if err != nil {
			return r, fmt.Errorf("%s: %w", listed.Name, err)
		}
		if group.Name = listed.Name; group.LastIndex == 0 {
			group.Note = "nothing is here, so the group would start EMPTY" + group.Note
		}
		r.Groups = append(r.Groups, group)
	}
	return r, nil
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
	return RecoveredGroup{Term: status.Term, LastIndex: status.LastIndex}, r.Close()
}

// detach changes the cluster id first, so that no former peer ever meets a group that has been rewritten.
func (s stoppedNode) detach(r Recovery) error {
	err := s.dir.Update(func(state *datadir.State) error {
		makeSoleMember(state, r.NewID)
		return nil
	})
	if err != nil {
		return err
	}
	for index, group := range r.Groups {
		if group.LastIndex > 0 {
			err = replica.Recover(s.replicaConfig(index))
		} else {
			err = s.startEmpty(index, replica.NewID(r.Node))
		}
		if err != nil {
			return fmt.Errorf("%s: %w; run this again once that is put right", group.Name, err)
		}
	}
	return nil
}

// makeSoleMember makes a node the only member of a new cluster, with the groups that it has.
func makeSoleMember(state *datadir.State, clusterID string) {
	roster := &state.Roster
	roster.ClusterID, roster.Nodes, roster.Removed = clusterID, []fsm.RosterNode{{Name: state.Name}}, nil
	state.Built = len(roster.Groups)
}

func (s stoppedNode) startEmpty(index int, id replica.ID) error {
	exists, err := s.dir.HasGroup(index)
	if exists {
		_, err = s.dir.SetAside(index)
	}
	if err != nil {
		return err
	}
	return replica.Create(disk.OS{}, s.dir.Group(index), id, []replica.ID{id})
}
