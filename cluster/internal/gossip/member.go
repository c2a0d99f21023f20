package gossip

import (
	"fmt"
	"strings"

	"github.com/hashicorp/memberlist"

	"github.com/raftmq/raftmq/internal/codec"
)

const infoVersion = 1

// Info is what a node tells the others about itself. Encoded, it must fit memberlist's 512 bytes.
type Info struct {
	Cluster       string // the cluster's id; empty until the node belongs to one
	RosterVersion uint64
	PeerAddress   string
	Started       int64 // Unix nanoseconds; orders the instances of one node
	Level         int   // the highest feature level that its binary supports
	Founder       bool  // it was started with --expect
	Draining      bool
	Full          bool // its disk has no space for more messages
	Meta          []byte
}

// Fields implements codec.Value.
func (info *Info) Fields(c *codec.Coder) {
	codec.String(c, &info.Cluster)
	codec.Int(c, &info.RosterVersion)
	codec.String(c, &info.PeerAddress)
	codec.Int(c, &info.Started)
	codec.Int(c, &info.Level)
	codec.Bool(c, &info.Founder)
	codec.Bool(c, &info.Draining)
	codec.Bool(c, &info.Full)
	codec.Bytes(c, &info.Meta)
}

func (info *Info) encode() []byte { return codec.Append([]byte{infoVersion}, info) }

// Member is one run of one node. A restarted node is a new Member, so it is free to change its address.
type Member struct {
	Name     string
	Instance string // "<name>@<random>", its name in memberlist
	Info

	gossipAddress string
}

func parseMember(node *memberlist.Node) (Member, error) {
	m := Member{Instance: node.Name, gossipAddress: node.Address()}
	m.Name, _, _ = strings.Cut(node.Name, "@")
	if len(node.Meta) == 0 || node.Meta[0] != infoVersion {
		return m, fmt.Errorf("%q does not gossip in version %d of raftmq's format", node.Name, infoVersion)
	}
	err := codec.Decode(node.Meta[1:], &m.Info)
	return m, err
}
