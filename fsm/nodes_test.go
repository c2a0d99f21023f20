package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChangingACloneLeavesTheRoster(t *testing.T) {
	roster := Roster{Nodes: []RosterNode{{Name: "n1"}}}
	roster.Clone().Node("n1").Leaving = true
	require.False(t, roster.Node("n1").Leaving)
	require.Nil(t, roster.Node("n2"))
}
