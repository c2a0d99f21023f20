package remoting

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// popRequest pops all queues as group g, for an hour and without a hold.
func popRequest(topic string) *transport.Command {
	return request(protocol.PopMessage, fields{
		"consumerGroup": "g", "topic": topic, "queueId": -1, "maxMsgNums": 32, "invisibleTime": time.Hour.Milliseconds(),
		"pollTime": 0, "bornTime": 1, "initMode": 0,
	}, nil)
}

func heldPopRequest(topic string) *transport.Command {
	return with(popRequest(topic), fields{"pollTime": patience.Milliseconds()})
}

// delivery is a popped message, with the receipt that the Java client would build for it.
type delivery struct {
	body, topic, group, receipt string
	queue, reconsumeTimes       int32
	offset, stamp               int64
}

// firstBroker is the name of the first group.
func (n *testNode) firstBroker() string { return n.Core.Groups()[0].Name() }

// popper pops from the first group.
type popper struct {
	*client
	broker string
}

func (n *testNode) popper() popper { return popper{n.client(), n.firstBroker()} }

func (p popper) pop(command *transport.Command) []delivery {
	p.t.Helper()
	return p.deliveries(command, p.must(command))
}

// deliveries also checks that the response's fields describe its records.
func (p popper) deliveries(command, response *transport.Command) (all []delivery) {
	p.t.Helper()
	require.Equal(p.t, protocol.Success, response.Code, response.Remark)
	offsets := map[int32][]string{}
	for _, r := range recordsOf(p.t, response) {
		d := delivery{
			body: string(r.Body()), topic: r.Topic(), group: command.Fields.Get("consumerGroup"), queue: r.QueueID(),
			reconsumeTimes: r.Message().ReconsumeTimes, offset: r.QueueOffset(), stamp: number(p.t, response, "popTime"),
		}
		offsets[d.queue] = append(offsets[d.queue], strconv.FormatInt(d.offset, 10))
		d.receipt = fmt.Sprintf("%s %d %s %s 0 %s %d %d",
			offsets[d.queue][0], d.stamp, response.Fields.Get("invisibleTime"), response.Fields.Get("reviveQid"), p.broker, d.queue, d.offset)
		all = append(all, d)
	}
	var starts, lists []string
	for queue, list := range offsets {
		starts = append(starts, fmt.Sprintf("0 %d %s", queue, list[0]))
		lists = append(lists, fmt.Sprintf("0 %d %s", queue, strings.Join(list, ",")))
	}
	require.ElementsMatch(p.t, starts, strings.Split(response.Fields.Get("startOffsetInfo"), ";"))
	require.ElementsMatch(p.t, lists, strings.Split(response.Fields.Get("msgOffsetInfo"), ";"))
	return all
}

func (d delivery) ack() *transport.Command {
	return request(protocol.AckMessage, fields{"consumerGroup": d.group, "topic": d.topic, "queueId": d.queue, "offset": d.offset, "extraInfo": d.receipt}, nil)
}

func (d delivery) hideFor(millis int64) *transport.Command {
	command := with(d.ack(), fields{"invisibleTime": millis})
	command.Code = protocol.ChangeInvisibleTime
	return command
}

func bodiesIn(deliveries []delivery) (bodies []string) {
	for _, d := range deliveries {
		bodies = append(bodies, d.body)
	}
	return bodies
}

func (c *client) committed(topic string) int64 {
	c.t.Helper()
	return c.number("offset", queueRequest(protocol.QueryConsumerOffset, topic))
}

func TestPoppedMessagesReturnUntilAcknowledged(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(batchRequest("T", "a", "b", "c"))
	p.must(with(sendRequest("T", "d"), fields{"e": 3}))
	require.EqualValues(t, 2, p.number("restNum", with(popRequest("T"), fields{"consumerGroup": "other", "maxMsgNums": 2})))

	first := p.pop(with(popRequest("T"), fields{"queueId": 0, "invisibleTime": 50}))
	require.Equal(t, []string{"a", "b", "c"}, bodiesIn(first))
	p.must(first[0].ack())
	p.must(first[2].ack())
	require.EqualValues(t, 1, p.committed("T"))
	require.Equal(t, []string{"d"}, bodiesIn(p.pop(with(popRequest("T"), fields{"queueId": 3}))))

	again := p.pop(heldPopRequest("T"))
	require.Equal(t, []string{"b"}, bodiesIn(again))
	require.EqualValues(t, 1, again[0].reconsumeTimes)
	require.GreaterOrEqual(t, again[0].stamp, first[1].stamp+50)
	p.expect(protocol.NoMessage, first[1].ack())
	p.must(again[0].ack())
	require.EqualValues(t, 3, p.committed("T"))
	require.Zero(t, number(t, p.expect(protocol.PollingTimeout, popRequest("T")), "restNum"))
}

func TestHeldPopEndsOnlyForAReason(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(putTopicRequest("T", 4))
	p.expect(protocol.PollingTimeout, with(popRequest("T"), fields{"pollTime": 20}))
	wanted := with(heldPopRequest("T"), fields{"expType": "TAG", "exp": "wanted"})
	hold := func() func() *transport.Command {
		n.awaitHeld(0)
		defer n.awaitHeld(1)
		return p.begin(wanted)
	}

	await := hold()
	p.must(sendRequest("T", "skipped", "TAGS", "other"))
	p.must(with(sendRequest("T", "taken", "TAGS", "wanted"), fields{"e": 2}))
	taken := p.deliveries(wanted, await())
	require.Equal(t, []string{"taken"}, bodiesIn(taken))

	await = hold()
	p.must(taken[0].hideFor(0))
	require.Equal(t, []string{"taken"}, bodiesOf(t, await()))

	await = hold()
	p.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	require.Equal(t, protocol.TopicNotExist, await().Code)

	p.must(putTopicRequest("T", 1))
	await = hold()
	n.stop()
	require.Equal(t, protocol.ServiceNotAvailable, await().Code)
}

func TestOrderedPopBlocksItsQueue(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(batchRequest("T", "1", "2", "3", "4"))
	ordered := with(popRequest("T"), fields{"order": true, "maxMsgNums": 2})
	attempt := with(ordered, fields{"attemptId": "one"})
	lost := p.pop(attempt)
	p.expect(protocol.PollingTimeout, with(ordered, fields{"attemptId": "two"}))
	first := p.pop(attempt)
	require.Equal(t, []string{"1", "2", "1", "2"}, bodiesIn(append(lost, first...)))
	require.Zero(t, first[0].reconsumeTimes)

	p.must(first[0].ack())
	require.EqualValues(t, orderedReviveQueue, p.number("reviveQid", first[1].hideFor(0)))
	response := p.must(ordered)
	require.Equal(t, "0 qo0%1 1", response.Fields.Get("orderCountInfo"))
	again := p.deliveries(ordered, response)
	require.Equal(t, []string{"2"}, bodiesIn(again))

	await := p.begin(with(ordered, fields{"pollTime": patience.Milliseconds()}))
	n.awaitHeld(1)
	p.must(again[0].ack())
	require.Equal(t, []string{"3", "4"}, bodiesOf(t, await()))
}

func TestBadPopIsRefusedAndTakesNothing(t *testing.T) {
	t.Parallel()
	p := startNode(t, func(c *service.Config) { c.AutoCreateGroups = false }).popper()
	p.must(sendRequest("T", "x"))
	p.must(with(putTopicRequest("closed", 1), fields{"perm": protocol.PermWrite}))
	p.must(jsonRequest(protocol.PutConsumerGroup, fields{"groupName": "g"}))
	p.must(jsonRequest(protocol.PutConsumerGroup, fields{"groupName": "off", "consumeEnable": false}))
	for code, changes := range map[int][]fields{
		protocol.InvalidParameter: {
			{"maxMsgNums": 0}, {"maxMsgNums": 33}, {"queueId": 4}, {"queueId": -2}, {"invisibleTime": 0}, {"invisibleTime": -1},
			{"invisibleTime": 12*time.Hour.Milliseconds() + 1}, {"pollTime": "soon"}, {"attemptId": strings.Repeat("x", 256)}, {"topic": "a/b"},
		},
		protocol.NoPermission:            {{"topic": "closed"}, {"topic": "%RETRY%g"}, {"consumerGroup": "off"}},
		protocol.TopicNotExist:           {{"topic": "missing"}},
		protocol.GroupNotExist:           {{"consumerGroup": "missing"}},
		protocol.SubscriptionParseFailed: {{"expType": "SQL92", "exp": "a >"}},
	} {
		for _, change := range changes {
			require.Empty(t, p.expect(code, with(popRequest("T"), change)).Body)
		}
	}
	require.Zero(t, p.pop(popRequest("T"))[0].reconsumeTimes)
}

func TestPopsOfGroupsWithLikeNamesStayApart(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	groups := map[string]string{"c": "a_b", "b_c": "a"}
	for topic, group := range groups {
		p.must(sendRequest(topic, "for "+group))
		p.pop(with(popRequest(topic), fields{"consumerGroup": group, "invisibleTime": 1}))
	}
	for topic, group := range groups {
		again := p.pop(with(heldPopRequest(topic), fields{"consumerGroup": group}))
		require.Equal(t, []string{"for " + group}, bodiesIn(again))
		require.Equal(t, topic, again[0].topic)
		require.EqualValues(t, 1, again[0].reconsumeTimes)
	}
}

func TestPopTreatsAHighQueueLikeTheFirst(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(putTopicRequest("T", 300))
	p.must(with(batchRequest("T", "a", "b"), fields{"e": 200}))
	first := p.pop(with(popRequest("T"), fields{"queueId": 200, "invisibleTime": 1}))
	p.must(first[0].ack())
	again := p.pop(heldPopRequest("T"))
	require.Equal(t, []string{"b"}, bodiesIn(again))
	p.must(again[0].ack())
	require.EqualValues(t, 2, p.number("offset", with(queueRequest(protocol.QueryConsumerOffset, "T"), fields{"queueId": 200})))
}

func TestPopDeliversTheLargestMessagesAgain(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	large := strings.Repeat("x", 4<<20)
	p.must(sendRequest("T", large, "POP_CK", "of the consumer that sent it on", "padding", strings.Repeat("p", 30_850)))
	p.must(sendRequest("T", "behind"))
	response := p.must(with(popRequest("T"), fields{"invisibleTime": 1}))
	require.Len(t, recordsOf(t, response), 1)
	require.Nil(t, recordsOf(t, response)[0].Property("POP_CK"))
	rest := bodiesIn(append(p.pop(heldPopRequest("T")), p.pop(heldPopRequest("T"))...))
	require.True(t, len(rest) == 2 && slices.Contains(rest, large) && slices.Contains(rest, "behind"))
}

func TestRecreatedTopicKeepsNoPops(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(batchRequest("T", slices.Repeat([]string{"old"}, 10)...))
	old := p.pop(with(popRequest("T"), fields{"invisibleTime": 1}))
	p.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	p.expect(protocol.TopicNotExist, old[0].ack())
	p.must(batchRequest("T", "a", "b", "c"))
	fresh := p.pop(popRequest("T"))
	require.Equal(t, []string{"a", "b", "c"}, bodiesIn(fresh))
	require.Zero(t, fresh[0].reconsumeTimes)
	p.expect(protocol.NoMessage, old[0].ack())
}

func TestPopTakesOverFromACommittedOffset(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(batchRequest("T", "pulled", "popped"))
	p.must(commitRequest("T", 1))
	popped := p.pop(popRequest("T"))
	require.Equal(t, []string{"popped"}, bodiesIn(popped))
	require.Contains(t, p.must(commitRequest("T", 0)).Remark, "ignored")

	// Level 1 stores such an offset, and it says nothing of what was read.
	require.NoError(t, n.Core.Groups()[0].Do(&fsm.CommitOffset{ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}, Offset: 1000}, nil))
	require.Zero(t, p.committed("T"))
	require.Equal(t, []string{"pulled", "popped"}, bodiesIn(p.pop(popRequest("T"))))
}

// stopLeader returns once the survivor can change the state again.
func stopLeader(leader, survivor *testNode) {
	leader.stop()
	require.Eventually(leader.t, func() bool { return survivor.refresh() == nil }, patience, time.Millisecond)
}

func TestPopsSurviveAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	before, after := leader.popper(), followers[0].popper()
	before.must(batchRequest("T", "acknowledged", "hidden", "held"))
	brief := before.pop(with(popRequest("T"), fields{"maxMsgNums": 2, "invisibleTime": 1}))
	before.must(brief[0].ack())
	before.must(brief[1].hideFor(time.Hour.Milliseconds()))
	held := before.pop(popRequest("T"))
	require.Equal(t, []string{"held"}, bodiesIn(held))
	before.must(sendRequest("T", "abandoned"))
	before.pop(with(popRequest("T"), fields{"invisibleTime": 1}))

	stopLeader(leader, followers[0])
	require.Equal(t, []string{"abandoned"}, bodiesIn(after.pop(heldPopRequest("T"))))
	after.must(held[0].ack())
	after.expect(protocol.PollingTimeout, popRequest("T"))
	require.EqualValues(t, 1, after.committed("T"))
}
