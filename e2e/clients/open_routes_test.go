//go:build heavy

package clients

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// This version of the client signs its route lookups if it has credentials, so one without stands for v2.1.2.
func TestAnUnsignedRouteLookupIsToldOfOpenRoutesAndThenServed(t *testing.T) {
	t.Parallel()
	secret := harness.NewKeys(t).Secret
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--acl", "--secret-file", secret, "--topics", "orders:2"}})
	tool, err := admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver(c.NameServers())))
	require.NoError(t, err)
	defer tool.Close()

	_, err = tool.FetchPublishMessageQueues(t.Context(), "orders")
	require.ErrorContains(t, err, "raftmq config set open-routes true")
	output, err := harness.CLI(t, "config", "set", "open-routes", "true", "-n", c.Nodes[0].NameServerAddr(), "--secret-file", secret, "--timeout", "1m")
	require.NoError(t, err, output)
	queues, err := tool.FetchPublishMessageQueues(t.Context(), "orders")
	require.NoError(t, err)
	require.Len(t, queues, 2)
	listed, err := tool.FetchAllTopicList(t.Context())
	require.NoError(t, err)
	require.Contains(t, listed.TopicList, "orders")
}

// Poll asks for 0 messages unless it is given a batch size.
func TestAPullConsumerPollsWithItsDefaultsUnderAccessControl(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--acl", "--secret-file", harness.NewKeys(t).Secret, "--topics", "orders:1"}})
	credentials := primitive.Credentials{AccessKey: protocol.ClusterUser, SecretKey: harness.Secret}
	goclient.SendAll(t, goclient.Producer(t, c.NameServers(), producer.WithCredentials(credentials), goclient.Patient), "orders", "", []string{"first"})
	puller, err := consumer.NewPullConsumer(consumer.WithGroupName("pullers"), consumer.WithInstance(t.Name()), consumer.WithNameServer(c.NameServers()),
		consumer.WithCredentials(credentials), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	require.NoError(t, err)
	require.NoError(t, puller.Subscribe("orders", consumer.MessageSelector{Type: consumer.TAG, Expression: "*"}))
	require.NoError(t, puller.Start())
	defer func() { _ = puller.Shutdown() }()
	polled, err := puller.Poll(t.Context(), harness.Patience)
	require.NoError(t, err)
	require.Equal(t, "first", string(polled.GetMsgList()[0].Body))
}
