//go:build clients && linux

package grpc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/grpc/wire"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// Each scenario calls middle once, with no call of its own under way.
var scenarios = map[string]func(*scene){
	"fields": fields, "closing": closing, "invisible": invisibleTime, "filters": filters, "delay": delay, "transactions": transactions,
	"retries": retries, "fifo": fifo, "poison": poison,
}

// long is an invisible time that no scenario outlasts.
const long = 600

// fields starts its consumer before the topic exists.
func fields(s *scene) {
	consumer, producer := s.simple(), s.producer()
	sent := wire.Message{Body: "订单 1", Tag: "paid", Keys: []string{"order-1"}, Properties: with("größe", "L\tXL")}
	id := s.send(producer, sent).ID
	got := s.receive(consumer, 1, long)[0]
	require.Equal(s.t, []any{s.name, sent.Body, sent.Tag, sent.Keys, "L\tXL", id, 1}, []any{got.Topic, got.Body, got.Tag, got.Keys, got.Properties["größe"], got.ID, got.Attempt})
	require.NotContains(s.t, got.Properties, "UNIQ_KEY")
	members := s.describeGroup(s.name).MemberList
	require.Len(s.t, members, 1)
	require.Equal(s.t, "gRPC", members[0].Protocol)
	require.Contains(s.t, members[0].Language, strings.ToUpper(strings.Replace(s.language.name, "Spring", "Java", 1)))

	s.middle()
	s.ack(consumer, got)
	large := strings.Repeat("0123456789", 300_000)
	s.send(producer, wire.Message{Body: large})
	s.admin("send", s.name, "from Remoting")
	later := s.receive(consumer, 2, long)
	require.True(s.t, slices.Equal([]string{large, "from Remoting"}, slices.Sorted(slices.Values(bodies(later)))))
	s.ack(consumer, later...)
	s.awaitNoLag(s.name)
	require.Contains(s.t, s.admin("consume", s.name, "--raw", "--tag", "paid"), sent.Body)

	s.do(wire.Request{Op: "close", Client: consumer})
	harness.Eventually(s.t, "the consumer to leave", func() error {
		if members := s.describeGroup(s.name).MemberList; len(members) > 0 {
			return fmt.Errorf("the group has %+v", members)
		}
		return nil
	})
}

// closing ends a client before it has replaced a Telemetry stream that the fault broke.
func closing(s *scene) {
	producer := s.producer()
	s.send(producer, wire.Message{Body: "before"})
	s.middle()
	s.send(producer, wire.Message{Body: "after"})
	s.do(wire.Request{Op: "close", Client: producer})
}

func invisibleTime(s *scene) {
	consumer, producer := s.simple(), s.producer()
	s.send(producer, wire.Message{Body: "returns"})
	s.send(producer, wire.Message{Body: "extended"})
	first := s.receive(consumer, 2, long)
	slices.SortFunc(first, func(a, b wire.Message) int { return strings.Compare(a.Body, b.Body) })
	s.do(wire.Request{Op: "postpone", Client: consumer, Message: wire.Message{Ref: first[0].Ref}, Invisible: 2 * long})

	s.middle()
	s.do(wire.Request{Op: "postpone", Client: consumer, Message: wire.Message{Ref: first[1].Ref}, Invisible: 1})
	again := s.receive(consumer, 1, long)
	require.Equal(s.t, []any{[]string{"returns"}, 2}, []any{bodies(again), again[0].Attempt})
	s.ack(consumer, first[0], again[0])
	s.awaitNoLag(s.name)
}

// filters has two tags with one hash.
func filters(s *scene) {
	producer := s.producer()
	byTag := s.start(wire.Request{Op: "listen", Group: s.name + "-tag", Filter: "Aa || c"})
	bySQL := s.start(wire.Request{Op: "subscribe", Group: s.name + "-sql", Filter: "size > 1 AND TAGS <> 'c'", SQL: true})
	for i, tag := range []string{"Aa", "BB", "c", "d"} {
		if i == 2 {
			s.middle()
		}
		s.send(producer, wire.Message{Body: tag, Tag: tag, Properties: with("size", fmt.Sprint(i+1))})
	}
	selected := s.receive(bySQL, 2, long)
	require.ElementsMatch(s.t, []string{"BB", "d"}, bodies(selected))
	s.awaitPushed(byTag, 2)
	s.awaitNoLag(s.name + "-tag")
	require.ElementsMatch(s.t, []string{"Aa", "c"}, bodies(s.delivered(byTag)))
}

func delay(s *scene) {
	consumer, producer := s.simple(), s.producer()
	far := s.do(wire.Request{Op: "send", Client: producer, Message: wire.Message{Body: "far"}, DeliverAt: time.Now().Add(time.Hour).Unix() * 1000})
	due := time.Now().Add(4 * time.Second).Truncate(time.Second)
	s.do(wire.Request{Op: "send", Client: producer, Message: wire.Message{Body: "soon"}, DeliverAt: due.UnixMilli()})

	s.middle()
	got := s.receive(consumer, 1, long)
	require.Equal(s.t, []string{"soon"}, bodies(got))
	require.False(s.t, got[0].Seen.Before(due))
	if !s.noRecall {
		recall := wire.Request{Op: "recall", Client: producer, Handle: far.Handle, Message: wire.Message{Topic: s.name}}
		require.Equal(s.t, far.ID, s.do(recall).ID)
		require.Contains(s.t, s.admin("message", "get", s.name, "--id", far.ID), "recalled")
	}
}

// transactions starts a second producer, since Go's and Python's open no new stream for minutes after they lose one.
func transactions(s *scene) {
	consumer, producer := s.simple(), s.producer()
	send := func(body, verdict, checked string) string {
		return s.do(wire.Request{Op: "send", Client: producer, Message: wire.Message{Body: body, Properties: with(wire.Verdict, checked)}, Transaction: verdict}).ID
	}
	asked := send("rolled back when asked", "leave", "rollback")
	send("committed when asked", "leave", "commit")

	s.middle()
	send("rolled back", "rollback", "rollback")
	send("committed", "commit", "commit")
	s.producer()
	got := s.receive(consumer, 2, long)
	harness.Eventually(s.t, "the rollback", func() error {
		if shown := s.admin("message", "get", s.name, "--id", asked); !strings.Contains(shown, "rolled-back") {
			return errors.New(shown)
		}
		return nil
	})
	require.ElementsMatch(s.t, []string{"committed", "committed when asked"}, bodies(append(got, s.receive(consumer, 0, long)...)))
}

func retries(s *scene) {
	s.admin("group", "create", s.name, "--max-retries", "2", "--retry-delays", "1s,2s")
	consumer, producer := s.push(), s.producer()
	s.send(producer, wire.Message{Body: "at last", Properties: with(wire.Failures, "2")})
	s.awaitPushed(consumer, 1)

	s.middle()
	calls := s.awaitPushed(consumer, 3)
	require.Equal(s.t, []int{1, 2, 3}, []int{calls[0].Attempt, calls[1].Attempt, calls[2].Attempt})
	require.GreaterOrEqual(s.t, calls[2].Seen.Sub(calls[0].Seen), 2900*time.Millisecond)
	s.send(producer, wire.Message{Body: "redriven", Properties: with(wire.Failures, "3")})
	s.awaitDeadLetters("redriven")
	require.Len(s.t, s.awaitPushed(consumer, 6), 6)
	s.admin("dlq", "redrive", s.name)
	redriven := s.awaitPushed(consumer, 7)[6]
	require.Equal(s.t, []any{s.name, "redriven", 1}, []any{redriven.Topic, redriven.Body, redriven.Attempt})
	s.awaitNoLag(s.name)
}

func fifo(s *scene) {
	s.admin("group", "create", s.name, "--fifo", "--max-retries", "2", "--retry-delays", "1s")
	consumer, producer := s.push(), s.producer()
	want := map[string][]string{}
	for step := range 10 {
		if step == 5 {
			s.awaitPushed(consumer, 16)
			s.awaitNoLag(s.name)
			s.middle()
		}
		for _, order := range []string{"a", "b", "c"} {
			body := fmt.Sprint(order, step)
			failures := map[string]int{"a1": 1, "b6": 99}[body]
			s.send(producer, wire.Message{Body: body, MessageGroup: order, Properties: with(wire.Failures, fmt.Sprint(failures))})
			want[order] = append(want[order], slices.Repeat([]string{body}, min(failures+1, 3))...)
		}
	}
	s.awaitDeadLetters("b6")
	s.awaitNoLag(s.name)
	got := map[string][]string{}
	for _, m := range s.awaitPushed(consumer, 33) {
		got[m.MessageGroup] = append(got[m.MessageGroup], m.Body)
	}
	require.Equal(s.t, want, got)
}

// poison is a message that its consumer never answers.
func poison(s *scene) {
	s.admin("group", "create", s.name, "--max-retries", "1")
	consumer, producer := s.simple(), s.producer()
	s.send(producer, wire.Message{Body: "poison"})
	s.receive(consumer, 1, 1)

	s.middle()
	require.Equal(s.t, 2, s.receive(consumer, 1, 1)[0].Attempt)
	harness.Eventually(s.t, "the dead letter", func() error {
		require.Empty(s.t, s.receive(consumer, 0, 1))
		if s.describeGroup(s.name).DeadLetters == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	reader := s.start(wire.Request{Op: "subscribe", Group: s.name + "-reader", Message: wire.Message{Topic: "%DLQ%" + s.name}})
	require.Equal(s.t, []string{"poison"}, bodies(s.receive(reader, 1, long)))
}
