package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
	"github.com/raftmq/raftmq/tools/client"
)

// get returns the status and body of a page of the HTTP port, or the error.
func get(s config.Settings, path string) string {
	response, err := http.Get("http://" + config.HostPort(s.Bind, s.HTTPPort) + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func await(t *testing.T, s config.Settings, path, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return get(s, path) == want }, servertest.Patience, 5*time.Millisecond, "%s: %s", path, want)
}

func queues(t *testing.T, nameServerPort int, topic string) []client.Queue {
	t.Helper()
	c := client.New(client.Options{NameServers: []string{config.HostPort("127.0.0.1", nameServerPort)}, Timeout: servertest.Patience})
	defer c.Close()
	found, err := c.ReadQueues(t.Context(), topic)
	require.NoError(t, err)
	return found
}

func TestReadyUntilStoppedAndAgainOnTheSamePorts(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	for range 2 {
		node := servertest.Start(t, settings)
		require.Equal(t, "200 ok", get(settings, "/healthz"))
		require.Equal(t, "200 ready", get(settings, "/readyz?leaving=404"))
		require.NoError(t, node.Stop())
		require.NotContains(t, get(settings, "/healthz"), "200 ok")
	}
}

func TestAliveButNotReadyWhileWaitingForPeers(t *testing.T) {
	t.Parallel()
	settings := servertest.ClusterSettings(t, 3)[0]
	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan error)
	go func() {
		_, err := server.Start(ctx, settings, servertest.Logger(t))
		started <- err
	}()
	await(t, settings, "/healthz", "200 ok")
	require.Equal(t, "503 starting", get(settings, "/readyz?leaving=404"))
	cancel()
	require.ErrorIs(t, <-started, context.Canceled)
	require.NotContains(t, get(settings, "/healthz"), "200 ok")
}

func TestNotReadyWithoutAMajority(t *testing.T) {
	t.Parallel()
	settings := servertest.ClusterSettings(t, 3)
	nodes := servertest.StartAll(t, settings)
	require.NoError(t, nodes[1].Stop())
	require.NoError(t, nodes[2].Stop())
	await(t, settings[0], "/readyz?leaving=404", "503 cut off from the majority")
	servertest.Start(t, settings[1])
	await(t, settings[0], "/readyz", "200 ready")
}

func TestEachListenerGivesItsOwnAddresses(t *testing.T) {
	t.Parallel()
	s, external := servertest.Settings(t), freeport.Block(t, 10)
	s.Topics = []config.Topic{{Name: "orders", Queues: 2}}
	s.Advertise = config.Address{Host: "localhost"}
	s.ExternalNameServerPort, s.ExternalBrokerPort = external, external+5
	s.ExternalAdvertise = config.Address{Host: "127.0.0.1", NameServerPort: external + 6, BrokerPort: external + 9}
	node := servertest.Start(t, s)

	require.Equal(t, config.HostPort("localhost", s.NameServerPort), node.NameServer)
	inside := queues(t, s.NameServerPort, "orders")
	require.Len(t, inside, 2)
	require.Equal(t, config.HostPort("localhost", s.BrokerPort), inside[0].Address)
	require.Equal(t, config.HostPort("127.0.0.1", external+9), queues(t, external, "orders")[0].Address)
}

func TestADefaultGRPCPortThatIsTakenLeavesANodeWithoutOne(t *testing.T) {
	t.Parallel()
	s := servertest.Settings(t)
	s.GRPCPort = config.DefaultGRPCPort
	if squatter, err := net.Listen("tcp", config.HostPort(s.Bind, s.GRPCPort)); err == nil { // else another program has it
		defer squatter.Close()
	}
	require.Empty(t, servertest.Start(t, s).GRPC)
}

func TestPortInUseFailsTheStartAndReleasesTheRest(t *testing.T) {
	t.Parallel()
	s := servertest.Settings(t)
	for _, port := range []int{s.HTTPPort, s.PeerPort, s.BrokerPort, s.GRPCPort} {
		address := config.HostPort(s.Bind, port)
		squatter, err := net.Listen("tcp", address)
		require.NoError(t, err)
		_, err = server.Start(t.Context(), s, servertest.Logger(t))
		require.ErrorContains(t, err, address)
		require.NoError(t, squatter.Close())
	}
	servertest.Start(t, s)
}

func TestTwoNodesCannotShareADirectory(t *testing.T) {
	t.Parallel()
	second := servertest.Settings(t)
	second.DataDir = servertest.Start(t, servertest.Settings(t)).DataDir
	_, err := server.Start(t.Context(), second, servertest.Logger(t))
	require.ErrorContains(t, err, second.DataDir)
}
