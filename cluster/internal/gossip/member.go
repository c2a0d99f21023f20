package gossip

import (
	"fmt"
	"strings"

	"github.com/hashicorp/memberlist"

	"github.com/raftmq/raftmq/internal/codec"
)

const cardVersion = 1

// Card is what a node tells the others about itself. Encoded, it must fit memberlist's 512 bytes.
type Card struct {
	Cluster       string // the cluster's id; empty until the node belongs to one
	RosterVersion uint64
	PeerAddress   string
	Started       int64 // Unix nanoseconds; orders the instances of one node
	Level         int   // the highest feature level that its binary supports
	Founder       bool  // it was started with --expect
	Draining      bool
	Full          bool // its disk has no room for more messages
	Meta          []byte
}

// Fields implements codec.Value.
func (card *Card) Fields(c *codec.Coder) {
	codec.String(c, &card.Cluster)
	codec.Int(c, &card.RosterVersion)
	codec.String(c, &card.PeerAddress)
	codec.Int(c, &card.Started)
	codec.Int(c, &card.Level)
	codec.Bool(c, &card.Founder)
	codec.Bool(c, &card.Draining)
	codec.Bool(c, &card.Full)
	codec.Bytes(c, &card.Meta)
}

func (card *Card) encode() []byte { return codec.Append([]byte{cardVersion}, card) }

// Member is one run of one node. A restarted node is a new Member, so it is free to change its address.
type Member struct {
	Name     string
	Instance string // "<name>@<random>", its name in memberlist
	Card

	gossipAddress string
}

func parseMember(node *memberlist.Node) (Member, error) {
	m := Member{Instance: node.Name, gossipAddress: node.Address()}
	m.Name, _, _ = strings.Cut(node.Name, "@")
	if len(node.Meta) == 0 || node.Meta[0] != cardVersion {
		return m, fmt.Errorf("%q does not gossip in version %d of raftmq's format", node.Name, cardVersion)
	}
	err := codec.Decode(node.Meta[1:], &m.Card)
	return m, err
}
