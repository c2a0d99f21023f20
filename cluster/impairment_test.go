package cluster

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// impairable lets a test impair the node of its choice, by name.
type impairable struct{ name atomic.Value }

func (i *impairable) configure(c *Config) {
	c.impairment = func() error {
		if i.name.Load() == c.Name {
			return errors.New("its test says so")
		}
		return nil
	}
}

func TestAnImpairedNodeIsNamedAndLeadsNothingUntilItRecovers(t *testing.T) {
	t.Parallel()
	var impaired impairable
	nodes := startCluster(t, 3, impaired.configure)
	awaitLeaders(nodes, 1, 1, 1)
	admin, ctx := nodes[0].operator(), bounded(t)

	impaired.name.Store("n2")
	awaitLeaders(nodes, 0, 1, 2)
	nodes[1].write("forwarded")
	described := nodes[0].Status(ctx).Nodes[1]
	require.Equal(t, StateImpaired, described.State)
	require.Equal(t, "its test says so", described.Error)
	_, err := admin.TransferLeader(ctx, "broker-a", "n2")
	require.ErrorContains(t, err, "n2 is impaired: its test says so")
	leader, err := admin.TransferLeader(ctx, "broker-a", "")
	require.NoError(t, err)
	require.NotEqual(t, "n2", leader)
	require.NotContains(t, nodes[0].groups.leaders(), "n2")

	impaired.name.Store("")
	settle(nodes...)
	awaitLeaders(nodes, 1, 1, 1)
}

func TestAMomentsImpairmentDoesNotStayInGossip(t *testing.T) {
	t.Parallel()
	var once atomic.Bool
	n := startCluster(t, 1, oneGroup, func(c *Config) {
		c.impairment = func() error {
			if once.Swap(false) {
				return errors.New("its test says so")
			}
			return nil
		}
	})[0]
	for range 3 {
		once.Store(true)
		n.health.setDraining(false)
		eventually(t, "gossip to show the node as present", func() error {
			if once.Load() || n.mesh.Gossip.Members()[0].Draining {
				return errors.New("it is absent")
			}
			return nil
		})
	}
}
