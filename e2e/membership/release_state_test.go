//go:build heavy

package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// stages is how many there are of each thing that a check uses up, such as an undecided transaction.
const stages = 16

// state is a sample of each kind of state in the first group, with checks that go by what clients see.
type state struct {
	t      *testing.T
	stage  int
	checks map[string]func(broker *harness.Conn) // by table, where there is one
}

type fields = harness.Fields

func jsonRequest(code int, body fields) *transport.Command {
	encoded, _ := json.Marshal(body) // it has only plain values
	return harness.Request(code, nil, encoded)
}

func sendRequest(topic, body string, properties ...string) *transport.Command {
	request, all := harness.SendRequest(topic, 0, "", body), record.Properties("")
	for i := 0; i < len(properties); i += 2 {
		all = all.With(properties[i], properties[i+1])
	}
	request.Fields.Add("properties", string(all))
	return request
}

func putTopic(broker *harness.Conn, topic string, queues int, attributes string) {
	broker.Do(harness.Request(protocol.PutTopic, fields{"topic": topic, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6, "attributes": attributes}, nil))
}

func fillState(t *testing.T, n *harness.Node, secret string) *state {
	s, broker := &state{t: t}, n.Broker(0)
	s.checks = map[string]func(*harness.Conn){
		"topics": s.topics(broker), "messages": s.messages(broker), "offsets": s.offsets(broker), "consumer-groups": s.consumerGroups(broker),
		"timers": s.timers(broker), "halves": s.halves(broker), "dedup": s.dedup(broker), "pops": s.pops(broker),
		"pop-modes": s.popModes(broker), "resets": s.resets(broker), "users": s.users(n, secret),
	}
	return s
}

func (s *state) require(n *harness.Node) {
	require.Less(s.t, s.stage, stages)
	for _, check := range s.checks {
		check(n.Broker(0))
	}
	s.stage++
}

func heartbeat(group, topic, expression string) *transport.Command {
	return jsonRequest(protocol.Heartbeat, fields{"clientID": "member", "consumerDataSet": []protocol.ConsumerData{{
		Group: group, Model: protocol.Clustering, Subscriptions: []protocol.Subscription{{Topic: topic, Expression: expression, Version: "1"}},
	}}})
}

func locks(broker *harness.Conn, client string) bool {
	queues := []fields{{"brokerName": "broker-a", "queueId": 0, "topic": "kept"}}
	return len(broker.Do(jsonRequest(protocol.LockQueues, fields{"consumerGroup": "ordered", "clientId": client, "mqSet": queues})).Body) > len(`{"lockOKMQSet":[]}`)
}

// renew makes the state that lasts only while a client keeps it up: a member, its subscription and a lock.
func (s *state) renew(n *harness.Node) {
	n.Broker(0).Do(heartbeat("ordered", "kept", "odd"))
	require.True(s.t, locks(n.Broker(0), "member"))
}

func (s *state) requireRenewed(n *harness.Node) {
	broker := n.Broker(0)
	require.False(s.t, locks(broker, "rival"))
	require.Contains(s.t, string(broker.Do(harness.Request(protocol.GetConsumerList, fields{"consumerGroup": "ordered"}, nil)).Body), `"member"`)
	pulled := broker.Do(harness.PullRequest("kept", 0, 0, fields{"consumerGroup": "ordered", "sysFlag": 0}))
	require.Equal(s.t, []string{"1", "3"}, harness.Bodies(broker.Records(pulled)))
}

func (s *state) topics(broker *harness.Conn) func(*harness.Conn) {
	putTopic(broker, "kept", 3, "+retention=12h")
	putTopic(broker, "brief", 1, "+retention=1s")
	broker.Send("brief", 0, "", "expires")
	for _, body := range []string{"of a deleted namesake", "new"} {
		broker.Do(harness.Request(protocol.DeleteTopic, fields{"topic": "reborn"}, nil))
		broker.PutTopic("reborn", 1)
		broker.Send("reborn", 0, "", body)
	}
	return func(broker *harness.Conn) {
		config := string(broker.Do(harness.Request(protocol.GetTopicConfig, fields{"topic": "kept"}, nil)).Body)
		require.Contains(s.t, config, `"readQueueNums":3`)
		require.Contains(s.t, config, `"retention":"12h`)
		require.Equal(s.t, []string{"new"}, harness.Bodies(broker.ReadQueue("reborn", 0)))
		harness.Eventually(s.t, "retention", func() error {
			if from, _ := broker.Bounds("brief", 0); from == 0 {
				return errors.New("the first message is there")
			}
			return nil
		})
	}
}

// messages has tags, keys and a dead letter.
func (s *state) messages(broker *harness.Conn) func(*harness.Conn) {
	for i := range 5 {
		broker.Do(sendRequest("kept", fmt.Sprint(i), record.PropTags, []string{"even", "odd"}[i%2], record.PropKeys, fmt.Sprint("key-", i)))
	}
	want := broker.ReadQueue("kept", 0)
	broker.Do(heartbeat("failing", "kept", "*"))
	broker.Do(harness.Request(protocol.SendMessageBack, fields{"group": "failing", "offset": want[4].LogOffset(), "delayLevel": -1}, nil))
	return func(broker *harness.Conn) {
		require.Equal(s.t, want, broker.ReadQueue("kept", 0))
		require.Equal(s.t, []string{"1", "3"}, harness.Bodies(broker.Records(broker.Do(harness.PullRequest("kept", 0, 0, fields{"subscription": "odd"})))))
		require.Equal(s.t, []string{"4"}, harness.Bodies(broker.ReadQueue(protocol.DeadLetterPrefix+"failing", 0)))
		harness.Eventually(s.t, "the key index", func() error {
			found := broker.Ask(harness.Request(protocol.QueryMessage, fields{"topic": "kept", "key": "key-2", "maxNum": 9, "beginTimestamp": 0, "endTimestamp": int64(1) << 62}, nil))
			if found.Code != protocol.Success {
				return errors.New(found.Remark)
			}
			require.Equal(s.t, harness.Bodies(want[2:3]), harness.Bodies(broker.Records(found)))
			return nil
		})
	}
}

func (s *state) offsets(broker *harness.Conn) func(*harness.Conn) {
	broker.CommitOffset("reading", "kept", 0, 3)
	return func(broker *harness.Conn) { require.EqualValues(s.t, 3, broker.Offset("reading", "kept", 0)) }
}

func (s *state) consumerGroups(broker *harness.Conn) func(*harness.Conn) {
	broker.Do(jsonRequest(protocol.PutConsumerGroup, fields{"groupName": "patient", "consumeEnable": true, "retryQueueNums": 1, "retryMaxTimes": 7}))
	return func(broker *harness.Conn) {
		require.Contains(s.t, string(broker.Do(harness.Request(protocol.GetConsumerGroup, fields{"group": "patient"}, nil)).Body), `"retryMaxTimes":7`)
	}
}

// timers recalls one that the release set, and sets one that fires during a later stage.
func (s *state) timers(broker *harness.Conn) func(*harness.Conn) {
	broker.PutTopic("timed", 1)
	var handles []string
	for i := range stages {
		sent := broker.Do(sendRequest("timed", "recalled", record.PropTimerDelaySec, "36000", record.PropUniqueKey, fmt.Sprint(i)))
		handles = append(handles, sent.Fields.Get("recallHandle"))
	}
	return func(broker *harness.Conn) {
		broker.Do(harness.Request(protocol.RecallMessage, fields{"topic": "timed", "recallHandle": handles[s.stage]}, nil))
		var fired []string
		harness.Eventually(s.t, "the timers", func() error {
			if fired = harness.Bodies(broker.ReadQueue("timed", 0)); len(fired) < s.stage {
				return fmt.Errorf("only %q have fired", fired)
			}
			return nil
		})
		require.Equal(s.t, numbers(s.stage), fired)
		broker.Do(sendRequest("timed", fmt.Sprint(s.stage), record.PropTimerDelaySec, "1"))
	}
}

func numbers(count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprint(i))
	}
	return all
}

func (s *state) halves(broker *harness.Conn) func(*harness.Conn) {
	broker.PutTopic("decided", 1)
	var commits []fields
	for _, body := range numbers(stages) {
		sent := broker.Do(sendRequest("decided", body, record.PropTransaction, "true", record.PropProducerGroup, "p"))
		_, offset, err := record.ParseOffsetID(sent.Fields.Get("msgId"))
		require.NoError(s.t, err)
		commits = append(commits, fields{"producerGroup": "p", "commitLogOffset": offset, "commitOrRollback": record.TransactionCommit})
	}
	return func(broker *harness.Conn) {
		broker.Do(harness.Request(protocol.EndTransaction, commits[s.stage], nil))
		require.Equal(s.t, numbers(s.stage+1), harness.Bodies(broker.ReadQueue("decided", 0)))
	}
}

func (s *state) dedup(broker *harness.Conn) func(*harness.Conn) {
	putTopic(broker, "once", 1, "+dedup.window=1h")
	check := func(broker *harness.Conn) {
		require.Zero(s.t, broker.Int(broker.Do(sendRequest("once", "once", record.PropUniqueKey, "same")), "queueOffset"))
	}
	check(broker)
	return check
}

func (s *state) pops(broker *harness.Conn) func(*harness.Conn) {
	broker.PutTopic("popped", 1)
	for _, body := range numbers(stages) {
		broker.Send("popped", 0, "", body)
	}
	broker.ReadQueue("popped", 0)
	invisible := time.Hour.Milliseconds()
	pop := fields{"consumerGroup": "popping", "topic": "popped", "queueId": 0, "maxMsgNums": 32, "invisibleTime": invisible, "pollTime": 0, "bornTime": 1, "initMode": 0}
	popped := broker.Do(harness.Request(protocol.PopMessage, pop, nil))
	require.Len(s.t, broker.Records(popped), stages)
	return func(broker *harness.Conn) {
		require.Equal(s.t, protocol.PollingTimeout, broker.Ask(harness.Request(protocol.PopMessage, pop, nil)).Code)
		receipt := fmt.Sprintf("0 %s %d %s 0 broker-a 0 %d", popped.Fields.Get("popTime"), invisible, popped.Fields.Get("reviveQid"), s.stage)
		broker.Do(harness.Request(protocol.AckMessage, fields{"consumerGroup": "popping", "topic": "popped", "queueId": 0, "offset": s.stage, "extraInfo": receipt}, nil))
		require.EqualValues(s.t, s.stage+1, broker.Offset("popping", "popped", 0))
	}
}

func (s *state) popModes(broker *harness.Conn) func(*harness.Conn) {
	broker.Do(jsonRequest(protocol.SetRequestMode, fields{"topic": "popped", "consumerGroup": "popping", "mode": "POP", "popShareQueueNum": 0}))
	return func(broker *harness.Conn) {
		broker.Do(heartbeat("popping", "popped", "*"))
		assigned := broker.Do(jsonRequest(protocol.QueryAssignment, fields{
			"topic": "popped", "consumerGroup": "popping", "clientId": "member", "strategyName": "AVG", "messageModel": protocol.Clustering,
		}))
		require.Contains(s.t, string(assigned.Body), `"POP"`)
	}
}

// resets expects a commit from before the reset to be ignored.
func (s *state) resets(broker *harness.Conn) func(*harness.Conn) {
	broker.Do(heartbeat("rewound", "kept", "*"))
	broker.CommitOffset("rewound", "kept", 0, 5)
	broker.Do(harness.Request(protocol.ResetOffset, fields{"topic": "kept", "group": "rewound", "timestamp": 0, "isForce": true, "queueId": 0, "offset": 1}, nil))
	return func(broker *harness.Conn) {
		broker.CommitOffset("rewound", "kept", 0, 5)
		require.EqualValues(s.t, 1, broker.Offset("rewound", "kept", 0))
	}
}

func (s *state) users(n *harness.Node, secret string) func(*harness.Conn) {
	create := func(args ...string) (user api.User) {
		output, err := harness.Run(s.t, n.Binary, append([]string{"user", "create", "--json", "-n", n.NameServerAddr(), "--secret-file", secret}, args...)...)
		require.NoError(s.t, err, output)
		require.NoError(s.t, json.Unmarshal([]byte(output), &user))
		return user
	}
	admin := create("alice", "--admin")
	create("shop", "--topic", "orders=pub")
	return func(broker *harness.Conn) {
		request := harness.Request(protocol.GetACL, fields{"subject": "User:shop"}, nil)
		transport.Sign(request, "alice", admin.Password)
		require.Contains(s.t, string(broker.Do(request).Body), "orders")
	}
}
