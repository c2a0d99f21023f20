package gossip

import (
	"testing"

	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/require"
)

func TestInfoOfAnotherVersionIsRefused(t *testing.T) {
	_, err := parseMember(&memberlist.Node{Name: "n1@x", Meta: []byte{infoVersion + 1}})
	require.ErrorContains(t, err, "does not gossip in version 1")
}

func TestInfoThatCouldOverflowIsRefusedAtTheStart(t *testing.T) {
	_, err := Start(Config{Info: Info{Meta: make([]byte, memberlist.MetaMaxSize-infoGrowthBytes)}})
	require.ErrorContains(t, err, "use shorter host names")
}

func FuzzMember(f *testing.F) {
	f.Add("n1@x", (&Info{Cluster: "c", PeerAddress: "host:1", Draining: true, Meta: []byte{1}}).encode())
	f.Fuzz(func(t *testing.T, name string, meta []byte) {
		m, err := parseMember(&memberlist.Node{Name: name, Meta: meta})
		if err == nil {
			again, err := parseMember(&memberlist.Node{Name: name, Meta: m.encode()})
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
