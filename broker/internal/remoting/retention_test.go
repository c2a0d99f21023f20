package remoting

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

func clusterRetention(age time.Duration) func(*service.Config) {
	return func(c *service.Config) { c.Retention, c.RetentionSet = age, true }
}

func TestATopicOutlastsTheClustersRetentionByEveryRoute(t *testing.T) {
	t.Parallel()
	n := startNode(t, clusterRetention(time.Second), func(c *service.Config) { c.Topics = []service.Topic{{Name: "declared", Retention: store.Forever}} })
	c := n.client()
	require.Equal(t, "720h0m0s", *ask[api.Topic](n, "POST /topics/days", `{"retention":"30d"}`).Retention)
	require.Equal(t, "forever", *ask[api.Topic](n, "POST /topics/%25DLQ%25g", `{"retention":"forever"}`).Retention)
	require.Equal(t, http.StatusBadRequest, n.visit("PATCH /api/v1/topics/days", `{"retention":"-1h"}`).Code)
	c.must(with(putTopicRequest("attribute", 1), fields{"attributes": "+retention=forever"}))
	settings := decodeJSON[topicBody](t, c.must(request(protocol.GetTopicConfig, fields{"topic": "attribute"}, nil)))
	require.Equal(t, map[string]string{"retention": "forever"}, settings.Attributes)
	for _, topic := range []string{"declared", "days", "attribute"} {
		c.must(sendRequest(topic, "kept"))
	}
	c.kill("T", 1)
	c.must(sendRequest("T", "the youngest"))

	awaitEmpty := func(topic string) {
		require.Eventually(t, func() bool {
			bounds := n.Core.Groups()[0].Store().Bounds(topic, 0)
			return bounds.Min == bounds.Max
		}, patience, 5*time.Millisecond)
	}
	awaitEmpty("T")
	for _, topic := range []string{"declared", "days", "attribute", "%DLQ%g"} {
		require.Len(t, recordsOf(t, c.must(pullRequest(topic, 0))), 1, topic)
	}
	ask[api.Topic](n, "PATCH /topics/days", `{"retention":"0"}`)
	awaitEmpty("days")
}

func TestAGroupThatGainsATopicKeepsItAsLongAsTheOthers(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2, clusterRetention(time.Hour))[0]
	other := n.Core.Groups()[1]
	for _, name := range []string{"%DLQ%g", "sent", "put"} {
		topic := core.NewTopic(name, 1)
		topic.Retention = store.Forever
		require.NoError(t, other.EnsureTopic(topic))
	}
	require.NoError(t, other.Refresh(t.Context()))
	c := n.client()
	c.kill("sent", 1)
	c.must(putTopicRequest("put", 1))
	for _, name := range []string{"%DLQ%g", "sent", "put"} {
		topic, err := n.Core.Groups()[0].CurrentTopic(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, store.Forever, topic.Retention, name)
	}
}
