package raftmqtest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/raftmqtest"
	"github.com/raftmq/raftmq/tools/client"
)

func TestMessagesOutliveAKilledLeader(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			t.Parallel()
			cluster := raftmqtest.Start(t, raftmqtest.Options{Nodes: nodes, Topics: []string{"orders"}})
			remote := client.New(client.Options{NameServers: cluster.NameServers(), Timeout: time.Minute})
			defer remote.Close()
			producer, err := remote.NewProducer(t.Context(), "orders", "")
			require.NoError(t, err)
			_, err = producer.Send(t.Context(), "", []byte("kept"))
			require.NoError(t, err)

			first := cluster.KillLeader()
			if nodes > 1 {
				require.NotEqual(t, first, cluster.KillLeader())
			}
			cluster.Restart()
			remote.Close()
			var bodies []string
			require.NoError(t, remote.Consume(t.Context(), client.Subscription{Topic: "orders", From: client.FromStart}, func(m client.Message) error {
				bodies = append(bodies, string(m.Body()))
				return nil
			}))
			require.Equal(t, []string{"kept"}, bodies)

			overGRPC, err := client.NewGRPC(strings.Split(cluster.Endpoint(), ";"), client.Options{Timeout: time.Minute})
			require.NoError(t, err)
			defer overGRPC.Close()
			received, err := overGRPC.Receive(t.Context(), "g", client.Queue{Topic: "orders"}, time.Minute, time.Minute)
			require.NoError(t, err)
			require.Len(t, received, 1)
		})
	}
}
