package route

import (
	"context"
	"time"

	"github.com/raftmq/raftmq/fsm"
)

const announceInterval = 2 * time.Second

// AnnounceGRPC keeps this node's gRPC address, which may be none, in the metadata. It makes the first try
// before it returns, and later ones after a failure or an upgrade.
func (t *Table) AnnounceGRPC(address string) {
	metadata, command := t.Core.Metadata, &fsm.PutGRPCAddress{Node: t.Core.NodeName, Address: address}
	announce := func(ctx context.Context) {
		if tables := metadata.Tables(); tables.Readable() && tables.GRPCAddress(command.Node) != address && tables.Accepts(command) && metadata.Do(command, nil) == nil {
			_ = metadata.Refresh(ctx) // without it, this node's routes lack the address for a moment
		}
	}
	announce(context.Background())
	t.Core.Every(announceInterval, announce)
}

// Member is a node that serves gRPC.
type Member struct {
	Address         string
	Alive, Draining bool
}

// GRPCMembers returns them in the order of their names, those that are down too.
func (t *Table) GRPCMembers() (members []Member) {
	for _, peer := range t.Core.Members.Peers() {
		if address := t.Core.Metadata.Tables().GRPCAddress(peer.Name); address != "" {
			members = append(members, Member{address, peer.Alive, peer.Draining})
		}
	}
	return members
}
