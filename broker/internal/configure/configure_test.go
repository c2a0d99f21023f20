package configure_test

import (
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/configure"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/settings"
)

type cluster struct {
	*coretest.Cluster
	t        *testing.T
	services map[string]*configure.Service // by node
}

// run starts three nodes with two groups. Their flags are the defaults, but for those given by node.
func run(t *testing.T, level int, secured bool, flags map[string]settings.Texts, test func(*testing.T, cluster)) {
	services := map[string]*configure.Service{}
	coretest.Run(t, coretest.Config{Nodes: 3, Groups: 2, Level: level, Serve: func(c *core.Core) {
		services[c.NodeName] = configure.Serve(c, configure.Config{
			Flags: flagsWith(flags[c.NodeName]), Defaults: settings.Defaults(), Secured: secured, OnEnforce: func() {},
		})
	}}, func(t *testing.T, c *coretest.Cluster) {
		coretest.Pass(2 * time.Second)
		test(t, cluster{c, t, services})
	})
}

func flagsWith(given settings.Texts) settings.Texts {
	flags := settings.Defaults().Flags(nil)
	maps.Copy(flags, given)
	return flags
}

func checks(count string) settings.Texts {
	return settings.Texts{settings.TransactionMaxChecks.Name: count}
}

func (c cluster) setFlags(given settings.Texts, nodes ...string) {
	for _, node := range nodes {
		c.services[node].SetFlags(flagsWith(given))
	}
	coretest.Pass(2 * time.Second)
}

func (c cluster) change(texts settings.Texts) error {
	values := map[string]*string{}
	for name, text := range texts {
		if values[name] = nil; text != "" {
			values[name] = &text
		}
	}
	return c.services["n1"].Change(c.t.Context(), values)
}

func (c cluster) requireChecks(want int) {
	c.t.Helper()
	for _, n := range c.Nodes {
		require.Equal(c.t, want, n.Core.Settings().Transactions.MaxChecks, n.Core.NodeName)
	}
}

func TestAChangeIsInForceOnEveryNodeAndGroupOnceItIsAnswered(t *testing.T) {
	run(t, fsm.Level, false, nil, func(t *testing.T, c cluster) {
		stale := &fsm.Expire{Settings: c.Core.Settings().Version}
		c.MetadataLog.Lag(c.Nodes[2])
		require.NoError(t, c.change(checks("7")))
		c.requireChecks(7)
		require.ErrorIs(t, c.In(1).Do(stale, nil), fsm.ErrSettingsChanged)
	})
}

func TestTheLaterOfAMajoritysFlagsAndAnAdministratorsChangeStands(t *testing.T) {
	run(t, fsm.Level, false, map[string]settings.Texts{"n1": checks("3"), "n2": checks("3")}, func(t *testing.T, c cluster) {
		c.requireChecks(3)
		require.NoError(t, c.change(checks("7")))
		c.setFlags(checks("3"), "n1", "n2")
		c.requireChecks(7)

		c.setFlags(checks("4"), "n1")
		c.requireChecks(7)
		require.Equal(t, []nodeinfo.Dissent{{Setting: settings.TransactionMaxChecks.Name, Node: "4", Cluster: "7"}}, c.Core.Health.Dissents())
		c.setFlags(checks("4"), "n3")
		c.requireChecks(4)
		require.Empty(t, c.Core.Health.Dissents())

		require.NoError(t, c.change(checks("7")))
		require.NoError(t, c.change(checks("")))
		c.requireChecks(4)
	})
}

func TestOneBadValueRefusesTheWholeChange(t *testing.T) {
	run(t, fsm.Level, false, nil, func(t *testing.T, c cluster) {
		for name, value := range map[string]string{"misspelt": "1", "retention": "soon", "retention-size": "1MiB", "max-message-size": "16MiB", "acl": "true"} {
			err := c.change(settings.Texts{settings.TransactionMaxChecks.Name: "7", name: value})
			require.ErrorContains(t, err, name)
			require.Equal(t, core.Invalid, core.KindOf(err), name)
		}
		require.Equal(t, core.Invalid, core.KindOf(c.change(nil)))
		c.requireChecks(15)
	})
}

func TestANodeWithTheFlagEnforcesAccessControlWhateverTheClusterSays(t *testing.T) {
	on := settings.Texts{"acl": "true"}
	run(t, fsm.Level, true, map[string]settings.Texts{"n2": on}, func(t *testing.T, c cluster) {
		require.Equal(t, []bool{false, true}, []bool{c.Core.Settings().ACL, c.Nodes[1].Core.Settings().ACL})
		c.setFlags(on, "n3")
		require.True(t, c.Core.Settings().ACL)
		require.Equal(t, core.Conflict, core.KindOf(c.change(settings.Texts{"acl": "false"})))
	})
}

func TestAtLevelOneAMajoritysFlagsAreInForceAndNothingIsStored(t *testing.T) {
	run(t, 1, false, map[string]settings.Texts{"n1": checks("3"), "n2": checks("3")}, func(t *testing.T, c cluster) {
		c.requireChecks(3)
		require.ErrorIs(t, c.change(checks("7")), fsm.ErrLevelTooLow)
		c.setFlags(checks("4"), "n2", "n3")
		c.requireChecks(4)

		c.Upgrade(fsm.Level)
		coretest.Pass(2 * time.Second)
		c.requireChecks(4)
		require.NotZero(t, c.Core.Metadata.Tables().Settings().Version)
	})
}

// A backup takes each group at another moment.
func TestTheSettingsOvertakeAGroupThatHasHeardOfLaterOnes(t *testing.T) {
	run(t, fsm.Level, false, nil, func(t *testing.T, c cluster) {
		require.NoError(t, c.In(1).Do(&fsm.NoteSettings{Version: 50}, nil))
		coretest.Pass(2 * time.Second)
		require.NoError(t, c.In(1).Do(&fsm.Expire{Settings: c.Core.Settings().Version}, nil))
	})
}

func TestUntilItKnowsTheSettingsANodeDeletesNothingAndTrustsNobody(t *testing.T) {
	var service *configure.Service
	coretest.Run(t, coretest.Config{Serve: func(c *core.Core) {
		service = configure.Serve(c, configure.Config{Flags: flagsWith(settings.Texts{"retention-size": "1GiB"}), Defaults: settings.Defaults()})
		before := c.Settings()
		require.True(t, before.ACL && before.RetentionSet)
		require.Equal(t, []int64{0, 0, math.MaxInt}, []int64{int64(before.Retention), before.RetentionBytes, int64(before.Transactions.MaxChecks)})
	}}, func(t *testing.T, c *coretest.Cluster) {
		<-service.Settled()
		synctest.Wait()
		require.False(t, c.Core.Settings().ACL)
		require.EqualValues(t, 1<<30, c.Core.Settings().RetentionBytes)
	})
}
