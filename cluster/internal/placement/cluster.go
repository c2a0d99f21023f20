// Package placement decides which nodes hold and lead each group. Its functions are pure: they read no
// clock, ask no node, and give equal answers for equal clusters. docs/placement.md has the rules.
package placement

import "github.com/raftmq/raftmq/fsm"

// Cluster is all that a plan depends on.
type Cluster struct {
	Nodes  []Node
	Groups []Group
	// Metadata has the voters of the metadata group as its holders.
	Metadata fsm.Placement
	// Copies is how many replicas a group is to have, while there are that many nodes.
	Copies int
	// SegmentBytes is the step in which a group's size falls. Smaller differences move nothing.
	SegmentBytes int64
}

// Node is a member of the cluster.
type Node struct {
	Name string
	// Zone is empty for a node that shares its fate with no other.
	Zone string
	// Down says that it does not answer, and Lost that it has been down or broken for so long that its replicas are to be rebuilt.
	Down, Lost bool
	// Unsteady says that it has been down for that long, and may answer again, but has yet to run for a while.
	Unsteady bool
	// Leaving says that it is being removed, and Unfit that it is to be given nothing now.
	Leaving, Unfit bool
	// Full says that its disk takes no more.
	Full bool
	// Size and Free are its disk's, and Reserve is the free space below which it is full.
	Size, Free, Reserve int64
}

// Group is one that holds messages.
type Group struct {
	Index int
	Name  string
	Bytes int64
	fsm.Placement
	// ArrivalFailed says that the replica on Arriving has stopped, or could not be opened.
	ArrivalFailed bool
}

// Plan is what would make a cluster as it should be, once the moves under way have ended.
type Plan struct {
	// Moves are in the order of their urgency.
	Moves     []Move
	Obstacles []Obstacle
}

// Move adds a replica of a group, drops one, or does first the one and then the other.
type Move struct {
	Group    int // its index, or fsm.MetadataIndex
	From, To string
	Bytes    int64
	Reason   string
}

// Obstacle is a move that is due, and cannot be made now.
type Obstacle struct {
	Group int
	// Node is the one whose replica should go, if any should.
	Node   string
	Reason string
}

// MetadataVoters returns how many nodes vote in the metadata group, while there are that many.
func MetadataVoters(copies, nodes int) int {
	if min(copies, nodes) >= 5 {
		return 5
	}
	return 3
}
