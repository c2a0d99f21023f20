package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// startOneGroup starts three nodes with one group, and a topic "t" of one queue.
func startOneGroup(t *testing.T, options harness.Options) *harness.Cluster {
	t.Parallel()
	options.Groups = 1
	c := harness.Start(t, options)
	c.CreateTopic("t", 1)
	return c
}

func sendRaw(broker *harness.Conn, topic string, bodies []string) {
	for _, body := range bodies {
		broker.Send(topic, 0, "", body)
	}
}

func TestOffsetSurvivesImmediateKill(t *testing.T) {
	c := startOneGroup(t, harness.Options{})
	sendRaw(c.Leader(0).Broker(0), "t", goclient.Numbered("m", 10))
	for _, offset := range []int64{7, 3, 9} { // an offset may go backwards
		leader := c.Leader(0)
		leader.Broker(0).CommitOffset("g", "t", 0, offset)
		leader.Kill()
		require.Equal(t, offset, c.Leader(0).Broker(0).Offset("g", "t", 0))
		leader.Start()
	}
}

func TestTopicAndGroupChangesSurviveImmediateKill(t *testing.T) {
	c := startOneGroup(t, harness.Options{Flags: []string{"--auto-create-groups=false"}})
	afterKill := func(change func(*harness.Conn)) (topicExists, groupExists bool) {
		leader := c.Leader(0)
		change(leader.Broker(0))
		leader.Kill()
		defer leader.Start()
		successor := c.Leader(0)
		_, topicExists = successor.NameServer().Route("new")
		return topicExists, groupKnown(t, successor.Broker(0), "g")
	}

	topic, group := afterKill(func(b *harness.Conn) { b.PutTopic("new", 2); putGroup(b, "g") })
	require.True(t, topic)
	require.True(t, group)
	topic, group = afterKill(func(b *harness.Conn) { deleteGroup(b, "g"); deleteTopic(b, "new") })
	require.False(t, topic)
	require.False(t, group)
}

func TestReturningLeaderBringsNothingOldBack(t *testing.T) {
	c := startOneGroup(t, harness.Options{Flags: []string{"--auto-create-groups=false"}})
	old := c.Leader(0)
	broker := old.Broker(0)
	sendRaw(broker, "t", goclient.Numbered("m", 10))
	broker.PutTopic("gone", 1)
	putGroup(broker, "kept")
	putGroup(broker, "gone")
	broker.CommitOffset("kept", "t", 0, 9)
	old.Stop() // its checkpoint holds all that

	broker = c.Leader(0).Broker(0)
	deleteTopic(broker, "gone")
	deleteGroup(broker, "gone")
	for i := range int64(500) {
		broker.CommitOffset("kept", "t", 0, i%5)
	}
	old.Start()
	c.MakeLeader(0, old)

	for _, n := range c.Nodes {
		require.EqualValues(t, 4, n.Broker(0).Offset("kept", "t", 0), n.Name)
		_, exists := n.NameServer().Route("gone") // which brings the node's metadata up to date
		require.False(t, exists, n.Name)
		require.False(t, groupKnown(t, n.Broker(0), "gone"), n.Name)
	}
}

// A push consumer's pulls carry no filter, and it says its filter again only every 30 s.
func TestFilterSurvivesFailoverBetweenHeartbeats(t *testing.T) {
	c := startOneGroup(t, harness.Options{})
	leader := c.Leader(0)
	heartbeat(t, leader.Broker(0), protocol.HeartbeatData{ClientID: "only", Consumers: []protocol.ConsumerData{{
		Group: "g", Type: "CONSUME_PASSIVELY", Model: protocol.Clustering, From: "CONSUME_FROM_FIRST_OFFSET",
		Subscriptions: []protocol.Subscription{{Topic: "t", Expression: "wanted", Kind: "TAG", Version: "1"}},
	}}})
	leader.Kill()

	broker := c.Leader(0).Broker(0)
	broker.Send("t", 0, "other", "skipped")
	broker.Send("t", 0, "wanted", "delivered")
	for _, n := range c.Live() {
		broker := n.Broker(0)
		require.Len(t, broker.ReadQueue("t", 0), 2)
		pulled := broker.Do(harness.PullRequest("t", 0, 0, harness.Fields{"consumerGroup": "g", "sysFlag": protocol.PullMayBeHeld}))
		require.Equal(t, []string{"delivered"}, harness.Bodies(broker.Records(pulled)))
		members := broker.Do(harness.Request(protocol.GetConsumerList, harness.Fields{"consumerGroup": "g"}, nil))
		require.JSONEq(t, `{"consumerIdList":["only"]}`, string(members.Body))
	}
}

func heartbeat(t *testing.T, broker *harness.Conn, data protocol.HeartbeatData) {
	body, err := json.Marshal(data)
	require.NoError(t, err)
	broker.Do(harness.Request(protocol.Heartbeat, nil, body))
}

func putGroup(broker *harness.Conn, group string) {
	config := fmt.Appendf(nil, `{"groupName":%q,"consumeEnable":true,"retryQueueNums":1,"retryMaxTimes":16}`, group)
	broker.Do(harness.Request(protocol.PutConsumerGroup, nil, config))
}

func deleteGroup(broker *harness.Conn, group string) {
	broker.Do(harness.Request(protocol.DeleteConsumerGroup, harness.Fields{"groupName": group, "cleanOffset": true}, nil))
}

func deleteTopic(broker *harness.Conn, topic string) {
	broker.Do(harness.Request(protocol.DeleteTopic, harness.Fields{"topic": topic}, nil))
}

// groupKnown reports whether a group may pull topic "t", on a cluster that creates no groups by itself.
func groupKnown(t *testing.T, broker *harness.Conn, group string) bool {
	response := broker.Ask(harness.PullRequest("t", 0, 0, harness.Fields{"consumerGroup": group}))
	require.Contains(t, []int{protocol.Success, protocol.PullNotFound, protocol.GroupNotExist}, response.Code, response.Remark)
	return response.Code != protocol.GroupNotExist
}

func TestMemberLeavesSomeTimeAfterItsOnlyNode(t *testing.T) {
	c := startOneGroup(t, harness.Options{})
	heartbeat, err := json.Marshal(protocol.HeartbeatData{ClientID: "c1", Consumers: []protocol.ConsumerData{{Group: "g", Model: protocol.Clustering}}})
	require.NoError(t, err)
	gone := c.Leader(0)
	gone.Broker(0).Do(harness.Request(protocol.Heartbeat, nil, heartbeat))
	gone.Kill()
	members, survivor := harness.Request(protocol.GetConsumerList, harness.Fields{"consumerGroup": "g"}, nil), c.Leader(0).Broker(0)
	require.Contains(t, string(survivor.Do(members).Body), "c1")
	harness.Eventually(t, "the member to leave", func() error {
		if response := survivor.Ask(members); response.Code != protocol.SystemError {
			return fmt.Errorf("code %d: %s", response.Code, response.Body)
		}
		return nil
	})
}
