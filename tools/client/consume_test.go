package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/server/servertest"
	"github.com/raftmq/raftmq/tools/client"
)

func connect(t *testing.T, nodes ...*servertest.Node) *client.Client {
	options := client.Options{Timeout: servertest.Patience}
	for _, node := range nodes {
		options.NameServers = append(options.NameServers, node.NameServer)
	}
	c := client.New(options)
	t.Cleanup(c.Close)
	return c
}

func send(t *testing.T, c *client.Client, shardKey, tag, body string) {
	t.Helper()
	p, err := c.NewProducer(t.Context(), "orders", shardKey)
	require.NoError(t, err)
	_, err = p.Send(t.Context(), record.Properties("").With(record.PropTags, tag), []byte(body))
	require.NoError(t, err)
}

func read(t *testing.T, c *client.Client, s client.Subscription) (bodies []string) {
	t.Helper()
	s.Topic, s.From = "orders", client.FromStart
	var last int64
	require.NoError(t, c.Consume(t.Context(), s, func(m client.Message) error {
		require.GreaterOrEqual(t, m.StoreTime(), last)
		bodies, last = append(bodies, string(m.Body())), m.StoreTime()
		return nil
	}))
	return bodies
}

func TestGroupGetsEachMessageOnceHoweverItsReadsAreCut(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups = 2
	c := connect(t, servertest.Start(t, settings))
	var want, got []string
	for i := range 150 {
		// The hashes of Aa and BB are equal, so the broker lets both through.
		tag, body := []string{"Aa", "BB", "other"}[i%3], fmt.Sprint(i)
		if send(t, c, fmt.Sprint(i%4), tag, body); tag == "Aa" {
			want = append(want, body)
		}
	}
	for count := 1; len(got) < len(want); count += 3 {
		part := read(t, c, client.Subscription{Group: "audit", Tags: []string{"Aa"}, Count: count})
		require.Len(t, part, min(count, len(want)-len(got)))
		got = append(got, part...)
	}
	require.ElementsMatch(t, want, got)
	require.Len(t, read(t, c, client.Subscription{}), 150)
}

func TestMessageThatWasNotHandledIsNotCommitted(t *testing.T) {
	t.Parallel()
	c := connect(t, servertest.Start(t, servertest.Settings(t)))
	send(t, c, "k", "t", "first")
	send(t, c, "k", "t", "second")
	full := errors.New("the disk is full")
	err := c.Consume(t.Context(), client.Subscription{Topic: "orders", Group: "audit", From: client.FromStart}, func(m client.Message) error {
		if string(m.Body()) == "second" {
			return full
		}
		return nil
	})
	require.ErrorIs(t, err, full)
	require.Equal(t, []string{"second"}, read(t, c, client.Subscription{Group: "audit"}))
}

func TestFollowOutlastsTheNodeThatItReadsFrom(t *testing.T) {
	t.Parallel()
	settings := servertest.ClusterSettings(t, 3)
	for i := range settings {
		settings[i].Groups = 1
	}
	nodes := servertest.StartAll(t, settings)
	c := connect(t, nodes...)
	send(t, c, "k", "t", "before")
	queues, err := c.ReadQueues(t.Context(), "orders")
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	var got []string
	s := client.Subscription{Topic: "orders", From: client.FromStart, Follow: true, Count: 2}
	require.NoError(t, c.Consume(ctx, s, func(m client.Message) error {
		if got = append(got, string(m.Body())); len(got) > 1 {
			return nil
		}
		for _, node := range nodes {
			if queues[0].Address == fmt.Sprint("127.0.0.1:", node.BrokerPort) {
				require.NoError(t, node.Stop())
			}
		}
		require.Eventually(t, func() bool {
			moved, err := c.WriteQueues(ctx, "orders")
			return err == nil && moved[0].Address != queues[0].Address
		}, servertest.Patience, 10*time.Millisecond)
		send(t, c, "k", "t", "after")
		return nil
	}))
	require.Equal(t, []string{"before", "after"}, got)
}
