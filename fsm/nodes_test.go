package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&PutRoster{}, func(t *rapid.T, r *replica) Command {
		next := r.Roster().Clone()
		next.ClusterID = rapid.SampledFrom([]string{"founded", "recovered"}).Draw(t, "cluster")
		next.Version += rapid.Uint64Range(0, 2).Draw(t, "step")
		next.Nodes = append(next.Nodes, RosterNode{Name: drawClient(t), Leaving: rapid.Bool().Draw(t, "leaving")})
		next.Removed = append(next.Removed, drawClient(t))
		next.Groups = append(next.Groups, RosterGroup{Name: drawGroup(t), Founders: next.Names()})
		return &PutRoster{next}
	})
}

func TestOnlyOneChangeFollowsEachRoster(t *testing.T) {
	r := newReplica(t)
	roster := func(cluster string, version uint64, node string) Roster {
		return Roster{ClusterID: cluster, Version: version, Nodes: []RosterNode{{Name: node}}}
	}
	r.do(&PutRoster{roster("c", 2, "first")})
	for _, version := range []uint64{1, 2, 4} {
		require.ErrorIs(t, r.try(&PutRoster{roster("c", version, "rival")}, nil), errRosterChanged)
	}
	r.do(&PutRoster{roster("c", 3, "second")})
	r.save()
	r.restart()
	require.Equal(t, roster("c", 3, "second"), r.Roster())

	r.do(&PutRoster{roster("recovered", 2, "survivor")})
	require.Equal(t, []string{"survivor"}, r.Roster().Names())
}

func TestChangingACloneLeavesTheRoster(t *testing.T) {
	roster := Roster{Nodes: []RosterNode{{Name: "n1"}}}
	roster.Clone().Node("n1").Leaving = true
	require.False(t, roster.Node("n1").Leaving)
	require.Nil(t, roster.Node("n2"))
}
