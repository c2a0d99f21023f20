package route

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnAdvertisedNameIsResolvedAsAClientWould(t *testing.T) {
	for _, c := range []struct{ name, known, reached, want string }{
		{"mq", "10.0.0.1 10.0.0.2", "10.0.0.2", "10.0.0.2"},
		{"balancer", "fd00::1 10.0.0.9", "10.0.0.2", "10.0.0.9"},
		{"localhost", "::1 127.0.0.1", "172.17.0.2", "127.0.0.1"},
		{"own-name", "127.0.1.1", "10.0.0.2", "invalid IP"},
	} {
		var known []netip.Addr
		for ip := range strings.FieldsSeq(c.known) {
			known = append(known, netip.MustParseAddr(ip))
		}
		got, _ := asClientResolves(c.name, known, netip.MustParseAddr(c.reached))
		require.Equal(t, c.want, got.String(), c.name)
	}
}
