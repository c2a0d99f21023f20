package coretest

import (
	"context"
	"sync/atomic"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// In returns the node with another of its groups embedded.
func (n *Node) In(group int) *Node {
	return &Node{Group: n.Core.BrokerAt(group).Local(), t: n.t, cluster: n.cluster, name: n.name}
}

// Message returns one for queue 0 of a topic, with properties as names and values in turn.
func Message(topic, body string, properties ...string) *core.Send {
	send := &core.Send{Message: record.Message{Topic: topic, Body: []byte(body)}, Template: protocol.AutoCreateTopic, TemplateQueues: 4}
	for i := 0; i < len(properties); i += 2 {
		send.Properties = send.Properties.With(properties[i], properties[i+1])
	}
	return send
}

// TrySend sends, and waits for the outcome and for the replicas' dispatchers.
func (n *Node) TrySend(send *core.Send) (receipt *core.Receipt, err error) {
	done := make(chan struct{})
	n.Send(n.t.Context(), send, func(r *core.Receipt, failure error) {
		receipt, err = r, failure
		close(done)
	})
	<-done
	synctest.Wait()
	return receipt, err
}

// MustSend is TrySend that must succeed.
func (n *Node) MustSend(send *core.Send) *core.Receipt {
	n.t.Helper()
	receipt, err := n.TrySend(send)
	require.NoError(n.t, err)
	return receipt
}

// Fill sends a message with each body to queue 0 of a topic, which it creates if need be.
func (n *Node) Fill(topic string, bodies ...string) {
	n.t.Helper()
	for _, body := range bodies {
		n.MustSend(Message(topic, body))
	}
}

// Records returns what a queue of the local replica holds.
func (n *Node) Records(topic string, queue int32) (records []record.Record) {
	n.t.Helper()
	synctest.Wait()
	for bounds := n.Store().Bounds(topic, queue); bounds.Min < bounds.Max; {
		selection, err := n.Select(n.t.Context(), topic, queue, bounds.Min, 32, new(filter.Filter))
		require.NoError(n.t, err)
		records, bounds.Min = append(records, n.read(&selection)...), selection.Next
	}
	return records
}

func (n *Node) read(selection *core.Selection) (records []record.Record) {
	n.t.Helper()
	if len(selection.Messages) == 0 {
		return nil
	}
	require.NoError(n.t, selection.Read(n.t.Context(), core.Reading, func(data []byte) (err error) {
		for data = append([]byte(nil), data...); len(data) > 0 && err == nil; {
			var r record.Record
			r, data, err = record.Cut(data)
			records = append(records, r)
		}
		return err
	}))
	return records
}

// Bodies returns those of some records.
func Bodies(records []record.Record) (bodies []string) {
	for _, r := range records {
		bodies = append(bodies, string(r.Message().Body))
	}
	return bodies
}

// Expire has retention take a queue's messages below an offset.
func (n *Node) Expire(topic string, queue int32, below store.QueueOffset) {
	n.t.Helper()
	id, _ := n.Store().TopicID(topic)
	_, retentions := n.Tables().TopicRetentions()
	trim := store.Trim{Queues: []store.QueueTrim{{Topic: id, Queue: queue, Min: below}}}
	require.NoError(n.t, n.Do(&fsm.Expire{Trim: trim, Settings: n.Core.Settings().Version, Retentions: retentions}, nil))
}

// Client is one connection to a node. A test whose session needs further methods embeds it, and sets Session.
type Client struct {
	ID      string
	Context context.Context
	Session core.Session
	// Rebalances counts the times that it was told of a change of consumers.
	Rebalances atomic.Int64

	node *Node
	end  context.CancelFunc
}

// Connect returns a new connection of a client.
func (n *Node) Connect(id string) *Client {
	c := &Client{ID: id, node: n}
	c.Session = c
	c.Context, c.end = context.WithCancel(core.WithClient(n.t.Context()))
	return c
}

// ConsumersChanged implements core.Session.
func (c *Client) ConsumersChanged(string) { c.Rebalances.Add(1) }

// Disconnect ends the connection, from the client's side or from the node's.
func (c *Client) Disconnect(byClient bool) {
	c.end()
	c.node.Core.Disconnected(c.Session, byClient)
	synctest.Wait()
}

// Subscribed returns how a push consumer consumes a topic, with a filter of tags or "*".
func Subscribed(topic, tags string) fsm.Consumption {
	return fsm.Consumption{
		Type: "CONSUME_PASSIVELY", Model: protocol.Clustering, From: "CONSUME_FROM_LAST_OFFSET",
		Subscriptions: map[string]fsm.Subscription{topic: {Kind: "TAG", Expression: tags}},
	}
}

// Consume heartbeats as a member of a consumer group.
func (c *Client) Consume(consumerGroup string, how fsm.Consumption) {
	c.node.t.Helper()
	c.heartbeat(&core.Heartbeat{Consumers: map[string]fsm.Consumption{consumerGroup: how}})
}

// Produce heartbeats as a member of a producer group.
func (c *Client) Produce(producerGroup string) {
	c.node.t.Helper()
	c.heartbeat(&core.Heartbeat{Producers: []string{producerGroup}})
}

func (c *Client) heartbeat(beat *core.Heartbeat) {
	c.node.t.Helper()
	beat.Client = c.ID
	require.NoError(c.node.t, c.node.Core.Heartbeat(c.Context, c.Session, beat))
	synctest.Wait()
}

// Pull reads a queue without waiting, with the filter of the client's heartbeat.
func (c *Client) Pull(q fsm.ConsumerGroupQueue, offset store.QueueOffset) (*core.Pulled, []record.Record) {
	c.node.t.Helper()
	pulled, err := c.node.Pull(c.Context, &core.Pull{ConsumerGroupQueue: q, Offset: offset, MaxMessages: 32, Session: c.Session})
	require.NoError(c.node.t, err)
	return pulled, c.node.read(&pulled.Selection)
}

// Commit commits an offset, and waits for the outcome.
func (c *Client) Commit(q fsm.ConsumerGroupQueue, offset store.QueueOffset) error {
	outcome := make(chan error, 1)
	c.node.CommitOffset(c.Context, &fsm.CommitOffset{ConsumerGroupQueue: q, Offset: offset}, func(err error) { outcome <- err })
	return <-outcome
}
