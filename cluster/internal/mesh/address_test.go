package mesh

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWildcardBindAdvertisesARealAddress(t *testing.T) {
	a, err := Resolve(t.Context(), Config{Bind: "0.0.0.0", PeerPort: 1, GossipPort: 2})
	require.NoError(t, err)
	require.False(t, a.AdvertisedGossip.Addr().IsUnspecified())
	require.Equal(t, strings.TrimSuffix(a.AdvertisedGossip.String(), "2")+"1", a.AdvertisedPeer)

	a, err = Resolve(t.Context(), Config{Bind: "0.0.0.0", PeerPort: 1, GossipPort: 2, AdvertiseGossip: "127.0.0.1:3"})
	require.NoError(t, err)
	require.Equal(t, []string{"0.0.0.0:1", "127.0.0.1:1", "127.0.0.1:3"}, []string{a.peer.String(), a.AdvertisedPeer, a.AdvertisedGossip.String()})
}
