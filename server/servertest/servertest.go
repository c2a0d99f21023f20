// Package servertest runs real nodes inside a test's own process.
package servertest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/config"
)

// Patience bounds a wait, generously enough for an overloaded machine.
const Patience = time.Minute

// Settings returns the settings of a lone node with a new data directory and
// free ports, enough for three groups.
func Settings(t testing.TB) config.Settings { return settingsFor(t, 3) }

func settingsFor(t testing.TB, groups int) config.Settings {
	s, first := config.Default(), freeport.Block(t, 10*groups)
	s.DataDir, s.MinFreeBytes = t.TempDir(), 0
	s.NameServerPort, s.PeerPort, s.GossipPort, s.HTTPPort, s.BrokerPort = first, first+1, first+2, first+3, first+6
	s.GRPCPort = first + 5
	return s
}

// ClusterSettings returns the settings of nodes that found one cluster.
func ClusterSettings(t testing.TB, nodes int) []config.Settings {
	all, join := make([]config.Settings, nodes), make([]string, nodes)
	for i := range all {
		all[i] = settingsFor(t, max(3, nodes))
		all[i].ID, all[i].Join, all[i].Expect = fmt.Sprintf("n%d", i+1), join, nodes
		join[i] = config.HostPort(all[i].Bind, all[i].GossipPort)
	}
	return all
}

// Node is a server that is stopped when its test ends, if not before.
type Node struct {
	config.Settings
	NameServer, GRPC string
	// Only the first call of Stop or Kill counts.
	Stop, Kill func() error
	Leads      func() bool
}

// Start starts one node and waits until it is ready.
func Start(t testing.TB, settings config.Settings) *Node {
	t.Helper()
	return StartAll(t, []config.Settings{settings})[0]
}

// StartAll starts nodes at once and waits until all are ready.
func StartAll(t testing.TB, all []config.Settings) []*Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	nodes := make([]*Node, len(all))
	var starting errgroup.Group
	for i, settings := range all {
		starting.Go(func() error {
			s, err := server.Start(ctx, settings, Logger(t).With("on", settings.ID))
			if err != nil {
				cancel()
				return err
			}
			var once sync.Once
			ending := func(end func() error) func() error {
				return func() (err error) {
					once.Do(func() { err = end() })
					return err
				}
			}
			n := &Node{Settings: settings, NameServer: s.NameServer(), GRPC: s.GRPC(), Stop: ending(s.Stop), Kill: ending(s.Kill), Leads: s.Leads}
			t.Cleanup(func() {
				if err := n.Stop(); err != nil {
					t.Error(err)
				}
			})
			nodes[i] = n
			return nil
		})
	}
	if err := starting.Wait(); err != nil {
		t.Fatal(err)
	}
	return nodes
}

// Logger writes to the test's output.
func Logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), nil))
}
