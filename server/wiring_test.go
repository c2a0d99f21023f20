package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/server/config"
)

func TestPeerPortsLeaveLoopbackOnlyWithASecret(t *testing.T) {
	s := config.Default()
	s.Bind = "192.0.2.1"
	require.Equal(t, "127.0.0.1", newClusterConfig(s, s.Bind, nil, nil).Bind)
	require.Equal(t, s.Bind, newBrokerConfig(s, s.Bind, nil).Listeners[0].Bind.Host)
	s.Secret = config.NewSecret()
	require.Equal(t, s.Bind, newClusterConfig(s, s.Bind, nil, nil).Bind)
}
