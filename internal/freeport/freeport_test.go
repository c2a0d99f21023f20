package freeport

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBlocksAreUsableAndNeverOverlap(t *testing.T) {
	dealt := map[int]bool{}
	for n := 1; n <= 60; n++ {
		first := Block(t, n)
		for port := first; port < first+n; port++ {
			require.False(t, dealt[port], "port %d was dealt twice", port)
			dealt[port] = true
		}
		require.True(t, unused(first, n))
	}
}

func TestPortInUseIsNoticed(t *testing.T) {
	first := Block(t, 4)
	tcp, err := net.Listen("tcp", address(first+1))
	require.NoError(t, err)
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", address(first+3))
	require.NoError(t, err)
	defer udp.Close()

	require.False(t, unused(first, 2))
	require.False(t, unused(first+2, 2))
}
