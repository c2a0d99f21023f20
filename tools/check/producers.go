package check

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	// attempts is how often a request is tried, as by a stock client.
	attempts = 3
	// longestDelay lets a timer span an election.
	longestDelay = 3 * time.Second
	// century, in seconds, is a delay that no broker with timers accepts.
	century = "3153600000"
)

// produce sends one message at a time. Of a hundred, ten are timers, ten transactions, ten are sent back
// and one is to be refused.
func (w *worker) produce(producer int, q history.Queue) {
	interval := time.Second * time.Duration(len(w.queues)*producersPerQueue) / time.Duration(max(w.options.Rate, 1))
	for number, next := 1, time.Now(); w.rest(time.Until(next)); number++ {
		next = time.Now().Add(interval)
		send := history.Send{Message: history.Message{Producer: producer, Number: number}, Queue: q}
		var properties record.Properties
		lot := w.random.IntN(100)
		if w.recovering() { // no kind of request may then be left to chance
			lot = []int{50, 80, 90 + lot%2}[(producer+number)%3]
		}
		switch {
		case lot < 10 && w.does(Timers):
			send.Delay = w.delay()
			w.sendExpecting(arrival{message: send.Message}, send, properties.With(record.PropTimerDelayMs, strconv.FormatInt(send.Delay.Milliseconds(), 10)))
		case lot == 10 && w.does(Timers):
			w.send(send, properties.With(record.PropTimerDelaySec, century))
		case lot >= 90 && w.does(Transactions):
			send.Half = true
			if half, ok := w.send(send, properties.With(record.PropTransaction, "true").With(record.PropProducerGroup, w.name)); ok {
				w.decide(send, half, lot%2 == 0)
			}
		default:
			w.sendPlain(send, lot/10 == 8 && w.does(Retries))
		}
	}
}

// delay draws whole milliseconds. The slack is added, or the judge could find no wait too short.
func (w *worker) delay() time.Duration {
	return w.upTo(longestDelay+w.options.ClockSlack).Truncate(time.Millisecond) + time.Millisecond
}

func (w *worker) sendPlain(send history.Send, fail bool) {
	var receipt client.Receipt
	var ok bool
	if slices.Contains(w.history.Popped, send.Queue) {
		receipt, ok = w.sendExpecting(arrival{message: send.Message, popped: true}, send, "")
	} else {
		receipt, ok = w.send(send, "")
	}
	if !ok {
		return
	}
	w.offsets[send.Queue].reached(receipt.Offset)
	if fail {
		w.sendBack(send.Queue, history.Seen{Message: send.Message}, logOffset(receipt))
	}
}

// sendExpecting makes Finish wait for an arrival if the send succeeds.
func (w *worker) sendExpecting(a arrival, send history.Send, properties record.Properties) (receipt client.Receipt, ok bool) {
	w.expect(a, +1)
	if receipt, ok = w.send(send, properties); !ok {
		w.expect(a, -1)
	}
	return receipt, ok
}

// logOffset gives 0 for a malformed id, and the broker refuses that.
func logOffset(receipt client.Receipt) int64 {
	_, offset, _ := record.ParseOffsetID(receipt.OffsetID)
	return offset
}

// answered reports whether a call needs no retry, or else waits before one.
func (w *worker) answered(call history.Call) bool {
	return call.Outcome == history.OK || call.Outcome == history.Refused || !w.rest(errorPause)
}

func (w *worker) send(send history.Send, properties record.Properties) (receipt client.Receipt, ok bool) {
	body := bodyOf(send.Message)
	for range attempts {
		send.Call = w.ask(history.Sending, send.Queue, func(ctx context.Context, q client.Queue) (err error) {
			receipt, err = w.client.Send(ctx, q, properties, body)
			return err
		})
		send.Offset = receipt.Offset
		w.noteSend(send)
		if w.answered(send.Call) {
			break
		}
	}
	return receipt, send.Outcome == history.OK
}

// decide ends a transaction. The run sends no heartbeat, so it gets no transaction check.
func (w *worker) decide(half history.Send, receipt client.Receipt, commit bool) {
	state := record.TransactionRollback
	if commit {
		state = record.TransactionCommit
	}
	for range attempts {
		call := w.ask(history.Deciding, half.Queue, func(ctx context.Context, q client.Queue) error {
			_, err := w.client.Call(ctx, q.Address, client.NewRequest(protocol.EndTransaction,
				"producerGroup", w.name, "topic", q.Topic, "commitLogOffset", logOffset(receipt), "tranStateTableOffset", receipt.Offset,
				"commitOrRollback", state, "fromTransactionCheck", false, "msgId", receipt.ID, "transactionId", receipt.ID))
			return err
		})
		w.update(func(h *history.History) {
			h.Decisions = append(h.Decisions, history.Decision{Call: call, Message: half.Message, Commit: commit})
		})
		if w.answered(call) {
			return
		}
	}
}
