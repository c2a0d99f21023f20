package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
)

func TestAVoteThatHasYetToBeRemovedCountsAgainstTheGroup(t *testing.T) {
	roster := fsm.Roster{
		Nodes:    []fsm.RosterNode{{Name: "n1"}, {Name: "n2"}, {Name: "n3"}, {Name: "n4"}},
		Metadata: fsm.RosterGroup{Name: fsm.MetadataName},
		Groups:   []fsm.RosterGroup{{Placement: fsm.Placement{Holders: []string{"n2", "n3", "n4"}, Leaving: "n1"}}},
	}
	group := GroupStatus{Leader: "n2", Replicas: []ReplicaStatus{{Node: "n1"}}} // whose disk has been emptied
	for _, holder := range roster.Groups[0].Placement.Holders {
		group.Replicas = append(group.Replicas, ReplicaStatus{Node: holder, Voter: true, CaughtUp: true})
	}
	survives, _ := tolerance(roster, group)
	require.Zero(t, survives)
	require.Equal(t, StateCatchingUp, nodeStatus(roster, roster.Nodes[0], report{}, []GroupStatus{group}).State)
}
