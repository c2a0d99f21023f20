package pop_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// popper pops on one node.
type popper struct {
	*coretest.Node
	t       *testing.T
	service *pop.Service
}

func run(t *testing.T, config coretest.Config, test func(*testing.T, *coretest.Cluster, popper)) {
	coretest.Run(t, config, func(t *testing.T, c *coretest.Cluster) { test(t, c, popper{t: t}.on(c.Node)) })
}

func (p popper) on(n *coretest.Node) popper { return popper{n, p.t, pop.Serve(n.Core)} }

// request pops all queues of topic T as consumer group g, for a minute and without a hold.
func request(changes ...func(*pop.Request)) *pop.Request {
	r := &pop.Request{
		ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g", Queue: core.AnyQueue},
		Subscription:       fsm.Subscription{Kind: "TAG", Expression: "*"}, MaxMessages: 32, InvisibleMillis: 60_000,
	}
	for _, change := range changes {
		change(r)
	}
	return r
}

func most(count int) func(*pop.Request) { return func(r *pop.Request) { r.MaxMessages = count } }
func hidden(d time.Duration) func(*pop.Request) {
	return func(r *pop.Request) { r.InvisibleMillis = d.Milliseconds() }
}
func held(r *pop.Request)    { r.Hold = core.HoldFor(30*time.Second, nil) }
func ordered(r *pop.Request) { r.Ordered = true }
func tagged(tags string) func(*pop.Request) {
	return func(r *pop.Request) { r.Subscription.Expression = tags }
}

// popped is an answer, with a receipt for each record.
type popped struct {
	records  []record.Record
	receipts []fsm.PopReceipt
	backlog  int64
	err      error
}

func (p popped) bodies() []string { return coretest.Bodies(p.records) }

func (p popper) try(r *pop.Request) popped {
	return p.read(p.service.Pop(p.t.Context(), p.Group, r))
}

func (p popper) read(batch *pop.Batch, err error) (got popped) {
	if batch == nil {
		return popped{err: err}
	}
	got.backlog = batch.Backlog
	got.err = batch.Read(p.t.Context(), nil, func(data []byte) {
		for _, d := range batch.Deliveries {
			var one record.Record
			one, data, _ = record.Cut(data)
			got.records, got.receipts = append(got.records, one), append(got.receipts, batch.Receipt(d).PopReceipt)
		}
	})
	return got
}

func (p popper) pop(changes ...func(*pop.Request)) popped {
	p.t.Helper()
	got := p.try(request(changes...))
	require.NoError(p.t, got.err)
	return got
}

// begin returns once the pop is answered or held.
func (p popper) begin(changes ...func(*pop.Request)) <-chan popped {
	answer := make(chan popped, 1)
	go func() { answer <- p.try(request(append(changes, held)...)) }()
	synctest.Wait()
	return answer
}

func (p popper) acknowledge(receipts ...fsm.PopReceipt) {
	p.t.Helper()
	require.NoError(p.t, pop.AcknowledgeAll(p.Group, receipts...))
}

func TestAMessageReturnsWhenItsInvisibleTimeEndsUnlessItWasAcknowledged(t *testing.T) {
	run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "a", "b", "c")
		began := time.Now()
		first := p.pop(most(2), hidden(5*time.Second))
		require.Equal(t, []string{"a", "b"}, first.bodies())
		require.EqualValues(t, 1, first.backlog)
		p.acknowledge(first.receipts[0], p.pop().receipts[0])

		c.Elect(c.Nodes[1])
		again := p.on(c.Nodes[1]).pop(held)
		require.Equal(t, 5*time.Second, time.Since(began))
		require.Equal(t, []string{"b"}, again.bodies())
		require.EqualValues(t, 1, again.records[0].Message().ReconsumeTimes)
		require.NoError(t, again.records[0].Verify())
		require.Equal(t, core.NoMessage, core.KindOf(pop.AcknowledgeAll(p.Group, first.receipts[1])))
		p.acknowledge(again.receipts...)
		coretest.Pass(time.Hour / 30)
		require.Empty(t, p.pop().records)
	})
}

func TestAPopThatCannotWaitStillSeesEveryAcknowledgedSend(t *testing.T) {
	run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "a")
		p.pop()
		behind := p.on(c.Nodes[1])
		c.Logs[0].Lag(behind.Node)
		c.Fill("T", "b")
		require.Equal(t, []string{"b"}, behind.pop(hidden(time.Second)).bodies())
	})
}

func TestAHeldPopEndsOnlyForAReason(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "untagged")
		began := time.Now()
		require.Empty(t, p.pop(held, tagged("wanted")).records)
		require.Equal(t, 30*time.Second, time.Since(began))

		began = time.Now()
		answer := p.begin(tagged("wanted"))
		c.MustSend(coretest.Message("T", "skipped", record.PropTags, "other"))
		require.Empty(t, answer)
		c.MustSend(coretest.Message("T", "taken", record.PropTags, "wanted"))
		taken := <-answer
		require.Equal(t, []string{"taken"}, taken.bodies())

		answer = p.begin(tagged("wanted"))
		_, err := pop.ChangeInvisibility(p.Group, taken.receipts[0], 0)
		require.NoError(t, err)
		require.Equal(t, []string{"taken"}, (<-answer).bodies())

		answer = p.begin()
		require.NoError(t, c.Do(&fsm.DeleteTopic{Name: "T"}, nil))
		require.Equal(t, core.NoTopic, core.KindOf((<-answer).err))
		require.Zero(t, time.Since(began))
	})
}

func TestCompetingPopsOnAllNodesGetEachMessageOnce(t *testing.T) {
	run(t, coretest.Config{Nodes: 3}, func(t *testing.T, c *coretest.Cluster, p popper) {
		require.NoError(t, c.Do(&fsm.PutTopic{Topic: core.NewTopic("T", 2)}, nil))
		var answers []<-chan popped
		for _, n := range c.Nodes {
			there := p.on(n)
			for range 20 {
				answers = append(answers, there.begin(most(1)))
			}
		}
		var sent, received []string
		for i := range answers {
			send := coretest.Message("T", strconv.Itoa(i))
			send.QueueID, sent = int32(i%2), append(sent, strconv.Itoa(i))
			c.MustSend(send)
		}
		for _, answer := range answers {
			received = append(received, (<-answer).bodies()...)
		}
		require.ElementsMatch(t, sent, received)
	})
}

func TestAnOrderedPopWaitsForItsQueuesAcknowledgements(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "1", "2", "3")
		attempt := func(r *pop.Request) { r.Attempt = "one" }
		p.pop(ordered, attempt, most(2))
		repeated := p.pop(ordered, attempt)
		require.Equal(t, []string{"1", "2"}, repeated.bodies())

		answer := p.begin(ordered)
		p.acknowledge(repeated.receipts[0])
		synctest.Wait()
		require.Empty(t, answer)
		p.acknowledge(repeated.receipts[1])
		synctest.Wait()
		require.Len(t, answer, 1)
		require.Equal(t, []string{"3"}, (<-answer).bodies())
	})
}

func (p popper) fillBatch(count int) {
	send := coretest.Message("T", "")
	send.Batch = slices.Repeat([]record.BatchEntry{{Body: []byte("x")}}, count)
	p.MustSend(send)
}

func TestAPopFindsAMatchBehindMoreRejectedMessagesThanOneScanReads(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		p.fillBatch(20_000)
		p.fillBatch(20_000)
		c.MustSend(coretest.Message("T", "wanted", record.PropTags, "rare"))
		for kind, expression := range map[string]string{"TAG": "rare", "SQL92": "TAGS = 'rare'"} {
			found := p.pop(func(r *pop.Request) {
				r.ConsumerGroup, r.Subscription = kind, fsm.Subscription{Kind: kind, Expression: expression}
			})
			require.Equal(t, []string{"wanted"}, found.bodies())
		}
	})
}

func TestAGroupAtItsLimitIsToldSoUntilItAcknowledges(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, _ *coretest.Cluster, p popper) {
		p.fillBatch(10_001)
		var last popped
		for range 10_000 / 25 {
			last = p.pop(most(25))
		}
		require.ErrorIs(t, p.try(request()).err, fsm.ErrExcess)
		answer := p.begin()
		p.acknowledge(last.receipts[0])
		require.Len(t, (<-answer).records, 1)
	})
}

func TestAMessageThatHasExpiredDoesNotReturn(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "a", "b", "c")
		batch, err := p.service.Pop(t.Context(), p.Group, request(hidden(time.Second)))
		require.NoError(t, err)
		c.Expire("T", 0, 2)
		require.NoError(t, batch.Read(t.Context(), nil, func([]byte) {}))
		require.Equal(t, []fsm.Delivery{{Offset: 2}}, batch.Deliveries)
		require.Equal(t, []string{"c"}, p.pop(held).bodies())
	})
}

func TestAGroupBeyondTheEndOfAQueueSkipsNothing(t *testing.T) {
	run(t, coretest.Config{Level: 1}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "a")
		require.NoError(t, c.Do(&fsm.CommitOffset{ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}, Offset: 1000}, nil))
		require.Equal(t, []string{"a"}, p.pop().bodies())
	})
}

func TestWhatOnlyAnotherMemberWantsBecomesADeadLetter(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		send := func(body, tag string) { c.MustSend(coretest.Message("T", body, record.PropTags, tag)) }
		member := func(tag string) func(*pop.Request) {
			client := c.Connect(tag)
			client.Consume("g", coretest.Subscribed("T", tag))
			return func(r *pop.Request) { r.Session, r.Subscription.Expression = client.Session, tag }
		}
		send("returns to a", "b")
		a, b := member("a"), member("b")
		p.pop(b, hidden(time.Second))
		send("passed by a", "b")
		send("for a", "a")
		require.Equal(t, []string{"for a"}, p.pop(a).bodies())
		require.Empty(t, p.pop(a, held).records)
		require.Equal(t, []string{"passed by a", "returns to a"}, coretest.Bodies(c.Records(protocol.DeadLetterPrefix+"g", 0)))
	})
}

func TestAPopOutsideItsLimitsTakesNothing(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "x")
		for i, bad := range []func(*pop.Request){
			most(0), most(33), hidden(0), hidden(12*time.Hour + time.Millisecond),
			func(r *pop.Request) { r.Queue = 4 }, func(r *pop.Request) { r.Queue = -2 }, func(r *pop.Request) { r.Attempt = strings.Repeat("x", 256) },
		} {
			require.Equal(t, core.Invalid, core.KindOf(p.try(request(bad)).err), i)
		}
		require.Equal(t, core.Forbidden, core.KindOf(p.try(request(func(r *pop.Request) { r.Topic = protocol.RetryTopicPrefix + "g" })).err))
		require.Zero(t, p.pop(hidden(12 * time.Hour)).records[0].Message().ReconsumeTimes)
	})
}

func TestAcknowledgementsApplyTheReceiptsThatAreValid(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "a", "b", "c")
		receipts := p.pop(hidden(time.Second)).receipts
		_, err := pop.ChangeInvisibility(p.Group, receipts[1], -1)
		require.Equal(t, core.Invalid, core.KindOf(err))
		renewed := receipts[1]
		renewed.PopTime, err = pop.ChangeInvisibility(p.Group, receipts[1], 60_000)
		require.NoError(t, err)

		require.ErrorContains(t, pop.AcknowledgeAll(p.Group, receipts...), "1 of 3 acknowledgements failed; offset 1")
		require.Empty(t, p.pop(held).records)
		p.acknowledge(renewed)
		renewed.Queue = 9
		require.Equal(t, core.IllegalMessage, core.KindOf(pop.AcknowledgeAll(p.Group, renewed)))
	})
}
