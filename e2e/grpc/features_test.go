//go:build clients && linux

package grpc

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/grpc/wire"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func forEachLanguage(t *testing.T, test func(*testing.T, language)) { forLanguages(t, nil, test) }

// forLanguages takes those with some names, or with nil all.
func forLanguages(t *testing.T, names []string, test func(*testing.T, language)) {
	t.Parallel()
	for _, l := range languages {
		if names != nil && !slices.Contains(names, l.name) {
			continue
		}
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			takeTurn(t)
			test(t, l)
		})
	}
}

// play runs every scenario at once, and calls fault when all have reached their middle.
func (s *stage) play(t *testing.T, fault func()) {
	var arrived, playing sync.WaitGroup
	struck := make(chan struct{})
	defer playing.Wait()
	defer close(struck)
	for name, scenario := range scenarios {
		arrived.Add(1)
		playing.Go(func() {
			arrive := sync.OnceFunc(arrived.Done)
			defer arrive()
			t.Run(name, func(t *testing.T) {
				scenario(&scene{stage: s, t: t, name: "shop-" + name, middle: func() {
					arrive()
					<-struck
				}})
			})
		})
	}
	arrived.Wait()
	fault()
}

// TestCalm gives a client one address, without a certificate of the cluster's own.
func TestCalm(t *testing.T) {
	forEachLanguage(t, func(t *testing.T, l language) {
		c := harness.Start(t, harness.Options{Flags: harness.QuickTimers})
		(&stage{driver: startDriver(t, l, c.Nodes[1].GRPCAddr()), language: l, cluster: c}).play(t, func() {})
	})
}

func TestThroughANodeWithoutAnyGroup(t *testing.T) {
	forLanguages(t, []string{"Java", "Node"}, func(t *testing.T, l language) {
		c := harness.Start(t, harness.Options{Nodes: 7, Groups: 2, Flags: harness.QuickTimers})
		holders := append(c.Holders(0), c.Holders(1)...)
		bare := c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return !slices.Contains(holders, n) })]
		(&stage{driver: startDriver(t, l, bare.GRPCAddr()), language: l, cluster: c}).play(t, func() {})
		require.Positive(t, bare.Metric("raftmq_client_connections"))
	})
}

func TestWithAccessControlAndTLS(t *testing.T) {
	forEachLanguage(t, func(t *testing.T, l language) {
		keys := harness.NewKeys(t)
		c := harness.Start(t, harness.Options{Flags: keys.Secured(harness.QuickTimers...)})
		password := filepath.Join(t.TempDir(), "password")
		require.NoError(t, os.WriteFile(password, []byte("the shop's password"), 0o600))
		keys.CreateUser(c, "shop", "--topic", "shop-*=pub,sub", "--group", "shop-*", "--set-password-file", password)
		d := startDriver(t, l, c.Nodes[1].GRPCAddr(), "ACCESS_KEY=shop", "SECRET_KEY=the shop's password", "TLS=1", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+keys.Certificate)
		s := &stage{driver: d, language: l, cluster: c, adminFlags: []string{"--secret-file", keys.Secret, "--tls-ca", keys.Certificate}}
		s.play(t, func() {})

		outsider := &scene{stage: s, t: t, name: "payroll"}
		_, err := d.try(wire.Request{Op: "send", Client: outsider.producer(), Message: wire.Message{Topic: "payroll", Body: "raise"}})
		require.Error(t, err)
		require.NotContains(t, outsider.admin("topic", "list"), "payroll")
	})
}

// spread starts a cluster without a balancer, and returns the access point that survives the loss of a node.
func spread(t *testing.T, l language) (*harness.Cluster, string) {
	c := harness.Start(t, harness.Options{Flags: harness.QuickTimers, OneGRPCPort: true})
	if l.oneAddress {
		return c, strings.Replace(c.Nodes[0].GRPCAddr(), "127.0.0.1", clusterName, 1)
	}
	return c, c.Endpoint()
}

func TestWithANodeKilled(t *testing.T) {
	forEachLanguage(t, func(t *testing.T, l language) {
		c, endpoint := spread(t, l)
		s := &stage{driver: startDriver(t, l, endpoint), language: l, cluster: c}
		s.play(t, func() {
			const clients = "raftmq_client_connections"
			slices.MaxFunc(c.Nodes, func(a, b *harness.Node) int { return cmp.Compare(a.Metric(clients), b.Metric(clients)) }).Kill()
			s.killed = true
		})
	})
}

// TestAListenerMayTakeLongerThanItsLease loses a node, so that others must renew what it delivered. It starts its
// clients before the other tests begin, and then only waits.
func TestAListenerMayTakeLongerThanItsLease(t *testing.T) {
	c, endpoint := spread(t, language{oneAddress: true})
	var scenes []*scene
	for _, l := range languages {
		s := &scene{stage: &stage{driver: startDriver(t, l, endpoint), language: l, cluster: c}, t: t, name: l.name}
		consumer := s.push()
		s.send(s.producer(), wire.Message{Body: "slow", Properties: with(wire.Sleep, "70")})
		s.awaitPushed(consumer, 1)
		scenes = append(scenes, s)
	}
	c.Nodes[0].Kill()
	t.Parallel()
	for _, s := range scenes {
		s.awaitNoLag(s.name)
		for _, call := range s.delivered(s.name + "-1") {
			require.Equal(t, 1, call.Attempt, s.name)
		}
	}
}

func TestExamples(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	c := harness.Start(t, harness.Options{Nodes: 1})
	for _, program := range [][]string{{python, "../../examples/python/orders.py"}, {"node", "../../examples/node/orders.js"}} {
		output, err := harness.Run(t, "env", append([]string{"HOME=" + t.TempDir(), "ENDPOINT=" + c.Endpoint()}, program...)...)
		require.NoError(t, err, output)
		require.Contains(t, output, "received: order paid\n")
	}
}
