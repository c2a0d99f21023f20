package history

import (
	"errors"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var queue = Queue{"broker-a", 0}

func call(start, end int, outcome Outcome) Call {
	return Call{Span{time.Duration(start) * time.Millisecond, time.Duration(end) * time.Millisecond}, "n1", outcome}
}

func seen(numbers ...int) (messages []Seen) {
	for offset, number := range numbers {
		messages = append(messages, Seen{int64(offset), Message{1, number}, true, 0})
	}
	return messages
}

// sound has two plain messages, of which one was retried and stored twice; then a refused one, a
// timer, a committed transaction and a rolled-back one. Two replicas hold the same.
func sound() *History {
	return &History{
		Sends: []Send{
			{Call: call(0, 1, OK), Message: Message{1, 1}, Queue: queue, Offset: 0},
			{Call: call(2, 3, Unknown), Message: Message{1, 2}, Queue: queue},
			{Call: call(4, 5, OK), Message: Message{1, 2}, Queue: queue, Offset: 2},
			{Call: call(6, 7, Refused), Message: Message{1, 3}, Queue: queue},
			{Call: call(8, 9, OK), Message: Message{1, 4}, Queue: queue, Delay: 50 * time.Millisecond},
			{Call: call(10, 11, OK), Message: Message{1, 5}, Queue: queue, Half: true},
			{Call: call(16, 17, OK), Message: Message{1, 6}, Queue: queue, Half: true},
		},
		Decisions: []Decision{
			{call(12, 13, Unknown), Message{1, 5}, true}, {call(14, 15, Refused), Message{1, 5}, true}, {call(18, 19, OK), Message{1, 6}, false},
		},
		Pulls: []Pull{
			{Call: call(60, 61, OK), Queue: queue, Next: 5, Messages: seen(1, 2, 2, 5, 4)},
			{Call: call(70, 71, OK), Queue: queue, Next: 5, Messages: seen(1, 2, 2, 5, 4)},
		},
		Scans: []Scan{{Call: call(59, 62, OK), Queue: queue, Max: 5}, {Call: call(69, 72, OK), Queue: queue, Max: 5}},
		Offsets: []OffsetCall{
			{call(0, 1, OK), queue, false, 0}, {call(2, 3, OK), queue, true, 1}, {call(4, 5, Unknown), queue, true, 2},
			{call(6, 7, OK), queue, false, 1}, {call(8, 9, OK), queue, false, 2}, {call(10, 11, OK), queue, false, 2},
		},
		Tenures: []Tenure{{call(0, 10, OK).Span, queue, "a"}, {call(11, 20, OK).Span, queue, "b"}, {call(5, 15, OK).Span, Queue{"broker-a", 1}, "c"}},
	}
}

// extended adds to sound: pipelined commits, of which one lands late; pops, of which one is changed and
// one is lost; a message that is sent back until it is a dead letter; and a recovery.
func extended() *History {
	h, ms := sound(), time.Millisecond
	h.PipelinedOffsets = []OffsetCall{
		{call(0, 5, OK), queue, true, 1}, {call(1, 4, Unknown), queue, true, 2}, {call(2, 3, OK), queue, true, 3},
		{call(6, 7, OK), queue, false, 3}, {call(8, 9, OK), queue, false, 2},
	}
	first, second := Message{1, 1}, Message{1, 2}
	h.Popped, h.Deliveries = []Queue{queue}, []Delivery{
		{Call: call(10, 11, OK), Queue: queue, Seen: Seen{0, first, true, 0}, Invisible: 50 * ms, Change: call(12, 13, OK), Changed: 10 * ms},
		{Call: call(21, 23, OK), Queue: queue, Seen: Seen{0, first, true, 1}, Invisible: 5 * ms, Ack: call(24, 25, Unknown)},
		{Call: call(40, 41, OK), Queue: queue, Seen: Seen{0, first, true, 3}, Invisible: 5 * ms, Ack: call(42, 43, OK)},
		{Call: call(10, 11, OK), Queue: queue, Seen: Seen{2, second, true, 0}, Invisible: 50 * ms, Ack: call(12, 13, OK)},
	}
	h.RetryDelays = []time.Duration{10 * ms}
	h.SendBacks = []SendBack{{call(2, 3, Unknown), first, 0}, {call(8, 9, OK), first, 0}, {call(20, 21, OK), first, 1}}
	h.Retries = []Retry{
		{call(11, 13, OK), Seen{0, first, true, 1}, false}, {call(18, 19, OK), Seen{1, first, true, 1}, false}, {call(20, 21, OK), Seen{0, first, true, 2}, true},
	}
	h.Recoveries = []Recovery{{call(5, 20, OK).Span, Sending, queue.Broker, call(16, 17, OK)}}
	return h
}

// stores makes both replicas hold these messages.
func stores(numbers ...int) func(*History) {
	return func(h *History) {
		for i := range h.Pulls {
			h.Pulls[i].Messages, h.Pulls[i].Next, h.Scans[i].Max = seen(numbers...), int64(len(numbers)), int64(len(numbers))
		}
	}
}

func TestSoundHistoryPasses(t *testing.T) {
	r := Judge(sound())
	require.Empty(t, r.Violations)
	require.Equal(t, []int{4, 1, 1, 2}, []int{r.Delivered, r.Duplicates, r.Timers, r.Replicas})
	require.Equal(t, CallStats{"send", 5, 1, 0, 1, Latency{1, 1, 1}}, r.Calls[0])
}

type breach struct {
	rule Rule
	make func(*History)
}

func requireCaught(t *testing.T, start func() *History, breaches map[string]breach) {
	require.Empty(t, Judge(start()).Violations)
	for name, breach := range breaches {
		t.Run(name, func(t *testing.T) {
			h := start()
			breach.make(h)
			found := Judge(h).Violations
			require.Len(t, found, 1)
			require.Equal(t, breach.rule, found[0].Rule)
			require.NotEmpty(t, found[0].Evidence)
			require.LessOrEqual(t, len(found[0].Evidence), 5)
		})
	}
}

func TestEachBreachIsCaught(t *testing.T) {
	requireCaught(t, sound, map[string]breach{
		"missing on one replica": {Lost, func(h *History) { h.Scans[1].Max = 2 }},
		"timer never fires":      {Lost, stores(1, 2, 2, 5)},
		"commit has no effect":   {Lost, stores(1, 2, 2, 4)},
		"expired unread": {Undelivered, func(h *History) {
			h.Expiring = true
			for i := range h.Pulls {
				h.Pulls[i].From, h.Pulls[i].Messages, h.Scans[i].Min = 1, h.Pulls[i].Messages[1:], 1
			}
		}},
		"no records":    {Corrupt, func(h *History) { h.Pulls[1] = Pull{Call: call(70, 71, Unknown), Queue: queue, Garbled: true} }},
		"start is gone": {Vanished, func(h *History) { h.Scans[1].Min = 2 }},
		"hole is jumped": {Gap, func(h *History) {
			h.Pulls[1] = Pull{Call: call(70, 71, OK), Queue: queue, From: 1, Next: 3, Moved: true}
		}},
		"too few replicas":     {Unreadable, func(h *History) { h.Replicas = 3 }},
		"cluster is down":      {Unreadable, func(h *History) { h.Pulls, h.Scans[0].Outcome, h.Scans[1].Outcome = nil, Unsent, Unsent }},
		"wrong body":           {Corrupt, func(h *History) { h.Pulls[1].Messages[0].Intact = false }},
		"refused appears":      {Phantom, stores(1, 2, 2, 5, 4, 3)},
		"rolled back appears":  {Phantom, stores(1, 2, 2, 5, 4, 6)},
		"stranger appears":     {Phantom, stores(1, 2, 2, 5, 4, 99)},
		"copy without a retry": {Duplicate, stores(1, 2, 2, 5, 4, 1)},
		"timer fires twice":    {Duplicate, stores(1, 2, 2, 5, 4, 4)},
		"commit acts twice":    {Duplicate, stores(1, 2, 2, 5, 4, 5)},
		"elsewhere than told":  {Conflict, func(h *History) { h.Sends[2].Offset = 3 }},
		"read, then gone":      {Vanished, func(h *History) { h.Scans[1].Max = 4 }},
		"reader is sent back": {Vanished, func(h *History) {
			h.Pulls[1] = Pull{Call: call(70, 71, OK), Queue: queue, From: 5, Next: 3, Moved: true}
		}},
		"offset left out":       {Gap, func(h *History) { h.Pulls[1].Messages = slices.Delete(h.Pulls[1].Messages, 1, 2) }},
		"reader is led past":    {Gap, func(h *History) { h.Pulls[1].Next = 6 }},
		"later send lies first": {Reordered, func(h *History) { stores(2, 2, 1, 5, 4)(h); h.Sends[0].Offset, h.Sends[2].Offset = 2, 1 }},
		"timer is early":        {Early, func(h *History) { h.Sends[4].Delay = 54 * time.Millisecond }},
		"offset rolls back":     {StaleOffset, func(h *History) { h.Offsets[5].Value = 1 }},
		"commit is forgotten":   {StaleOffset, func(h *History) { h.Offsets[3].Value = 0 }},
		"refused commit acts":   {StaleOffset, func(h *History) { h.Offsets[2].Outcome = Refused }},
		"second holder":         {SharedLock, func(h *History) { h.Tenures[2].Queue = queue }},
		"replica is down":       {Unreadable, func(h *History) { h.Scans[1].Outcome = Unknown }},
		"nothing happened":      {Idle, func(h *History) { *h = History{} }},
		"pipelined send is overtaken": {Reordered, func(h *History) {
			stores(2, 2, 1, 5, 4)(h)
			h.Sends[0].Offset, h.Sends[2].Offset, h.Sends[0].End = 2, 1, time.Second // it is also answered later
		}},
	})
}

func TestEachBreachOfTheExtraPartsIsCaught(t *testing.T) {
	requireCaught(t, extended, map[string]breach{
		"commit is overtaken":  {CommitsReordered, func(h *History) { h.PipelinedOffsets[3].Value = 1 }},
		"offset from nowhere":  {StaleOffset, func(h *History) { h.PipelinedOffsets[3].Value = 9 }},
		"never popped":         {NotPopped, func(h *History) { h.Deliveries = h.Deliveries[:3] }},
		"never reappears":      {NotPopped, func(h *History) { h.Deliveries[3].Ack = Call{} }},
		"count stands still":   {PoppedTwice, func(h *History) { h.Deliveries[2].Retries = 1 }},
		"acknowledged in vain": {PoppedAfterAck, func(h *History) { h.Deliveries[1].Ack.Outcome = OK }},
		"change is ignored":    {PoppedEarly, func(h *History) { h.Deliveries[0].Invisible, h.Deliveries[0].Changed = 0, time.Second }},
		"refused change acts":  {PoppedEarly, func(h *History) { h.Deliveries[0].Change.Outcome = Refused }},
		"pop is corrupt":       {Corrupt, func(h *History) { h.Deliveries[3].Intact = false }},
		"pop of a refused send": {Phantom, func(h *History) {
			h.Deliveries = append(h.Deliveries, Delivery{Call: call(80, 81, OK), Queue: queue, Seen: Seen{5, Message{1, 3}, true, 0}})
		}},
		"no dead letter":     {RetryLost, func(h *History) { h.Retries = h.Retries[:2] }},
		"retried twice":      {RetryUnasked, func(h *History) { h.Retries = append(h.Retries, h.Retries[1]) }},
		"retry has no count": {RetryUnasked, func(h *History) { h.Retries[1].Retries = 0 }},
		"retry is early":     {RetryEarly, func(h *History) { h.RetryDelays[0] = 12 * time.Millisecond }},
		"retry is corrupt":   {Corrupt, func(h *History) { h.Retries[0].Intact = false }},
		"given up too soon":  {RetryMisplaced, func(h *History) { h.Retries[0].Dead = true }},
		"never given up":     {RetryMisplaced, func(h *History) { h.Retries[2].Dead = false }},
		"sends keep failing": {NoProgress, func(h *History) { h.Recoveries[0].Outcome = Unknown }},
		"sends recover late": {NoProgress, func(h *History) { h.Recoveries[0].End = time.Second }},
		"no send ends":       {NoProgress, func(h *History) { h.Recoveries[0].Call = Call{} }},
	})
}

func TestWhatIsAllowedIsNoBreach(t *testing.T) {
	for name, change := range map[string]func(*History){
		"clocks differ": func(h *History) {
			h.ClockSlack, h.Sends[4].Delay, h.Deliveries[0].Changed, h.RetryDelays[0] = time.Second, time.Second, time.Second, time.Second
		},
		"unanswered change acts": func(h *History) { h.Deliveries[0].Change.Outcome = Unknown },
		"unanswered change is lost": func(h *History) {
			h.Deliveries[0].Change.Outcome, h.Deliveries[0].Invisible, h.Deliveries[0].Changed = Unknown, time.Millisecond, time.Second
		},
		"unanswered acknowledgement acts": func(h *History) { h.Deliveries[3].Ack.Outcome = Unknown },
		"expired before a pop":            func(h *History) { h.Expiring, h.Scans[0].Min, h.Deliveries = true, 3, nil },
		"retries expired":                 func(h *History) { h.RetriesExpired, h.Retries = true, nil },
		"pipelined send is answered late": func(h *History) { h.Sends[0].End = time.Second },
	} {
		h := extended()
		change(h)
		require.Empty(t, Judge(h).Violations, name)
	}
}

func TestReplicasThatDifferAreCaught(t *testing.T) {
	h := sound()
	h.Pulls[1].Messages = seen(1, 2, 2, 4, 5)
	found := Judge(h).Violations[0]
	require.Equal(t, Conflict, found.Rule)
	require.Equal(t, []string{
		"message 1.5 at offset 3, by the pull of broker-a/0 from offset 0: 0.060 to 0.061 s at n1, ok, 5 messages, next offset 5",
		"message 1.4 at offset 3, by the pull of broker-a/0 from offset 0: 0.070 to 0.071 s at n1, ok, 5 messages, next offset 5",
	}, found.Evidence)
}

func TestOutageLastsFromAskingUntilTheNextAcknowledgement(t *testing.T) {
	var sends []Send
	for _, c := range []Call{call(0, 1, OK), call(900, 901, OK), call(1000, 1400, Unknown), call(1450, 1700, OK), call(1700, 2300, Unknown)} {
		sends = append(sends, Send{Call: c, Queue: queue})
	}
	require.Equal(t, []Event{{call(1000, 1700, OK).Span, "broker-a"}, {call(1700, 2300, OK).Span, "broker-a"}}, outages(sends))
}

// Settling and splitting must never change porcupine's verdict on the whole history.
func TestStretchesAgreeWithTheWholeHistory(t *testing.T) {
	require.NoError(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "5000")))
	whole := porcupine.Model{Init: func() any { return int64(0) }, Step: register.Step}
	verdicts := map[bool]int{}
	property := func(t *rapid.T) {
		var calls []OffsetCall
		var operations []porcupine.Operation
		now, committed := 0, int64(0)
		for range rapid.IntRange(1, 10).Draw(t, "calls") {
			now += rapid.IntRange(0, 4).Draw(t, "pause")
			c := OffsetCall{Call: call(now, now+rapid.IntRange(0, 5).Draw(t, "length"), OK), Queue: queue, Commit: rapid.Bool().Draw(t, "commit")}
			end := int64(c.End)
			if c.Commit {
				if committed++; rapid.IntRange(0, 3).Draw(t, "answer") == 0 {
					c.Outcome, end = Unknown, math.MaxInt64
				}
				c.Value = committed
			} else {
				c.Value = max(0, committed+rapid.Int64Range(-2, 1).Draw(t, "age"))
			}
			calls, operations = append(calls, c), append(operations, porcupine.Operation{Input: c, Call: int64(c.Start), Return: end})
		}
		var r Report
		r.judgeOffsets(calls)
		require.Equal(t, porcupine.CheckOperations(whole, operations), len(r.Violations) == 0)
		verdicts[len(r.Violations) == 0]++
	}
	rapid.Check(t, property)
	require.Len(t, verdicts, 2)
}
