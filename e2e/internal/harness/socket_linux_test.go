package harness

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestConnectionIsTracedToItsProcess(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	defer accepted.Close()

	socket, err := farSocket(accepted)
	require.NoError(t, err)
	require.True(t, holdsSocket(os.Getpid(), socket))
	require.NoError(t, dialled.Close())
	require.False(t, holdsSocket(os.Getpid(), socket))
}
