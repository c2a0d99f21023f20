package check

import (
	"context"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	// attempts is how often a message or a verdict is tried, as by a stock client.
	attempts = 3
	// longestDelay lets a timer span an election.
	longestDelay = 3 * time.Second
	// century, in seconds, is a delay that no broker with timers accepts.
	century = "3153600000"
)

// produce sends one message at a time. Of a hundred, ten are timers, ten transactions and one is to be refused.
func (w *worker) produce(producer int, q history.Queue) {
	interval := time.Second * time.Duration(len(w.queues)*producersPerQueue) / time.Duration(max(w.options.Rate, 1))
	for number, next := 1, time.Now(); w.rest(time.Until(next)); number++ {
		next = time.Now().Add(interval)
		send := history.Send{Message: history.Message{Producer: producer, Number: number}, Queue: q}
		var properties record.Properties
		switch lot := w.random.IntN(100); {
		case lot < 10 && w.does(Timers):
			send.Delay = time.Duration(1+w.random.Int64N(longestDelay.Milliseconds())) * time.Millisecond
			w.sendTimer(send, properties.With(record.PropTimerDelayMs, strconv.FormatInt(send.Delay.Milliseconds(), 10)))
		case lot == 10 && w.does(Timers):
			w.send(send, properties.With(record.PropTimerDelaySec, century))
		case lot >= 90 && w.does(Transactions):
			send.Half = true
			if half, ok := w.send(send, properties.With(record.PropTransaction, "true").With(record.PropProducerGroup, w.name)); ok {
				w.decide(send, half, lot%2 == 0)
			}
		default:
			if receipt, ok := w.send(send, properties); ok {
				w.offsets[q].reached(receipt.Offset)
			}
		}
	}
}

func (w *worker) sendTimer(send history.Send, properties record.Properties) {
	w.update(func(*history.History) { w.unfired[send.Message] = true })
	if _, ok := w.send(send, properties); !ok {
		w.update(func(*history.History) { delete(w.unfired, send.Message) })
	}
}

// answered reports whether a call needs no retry, or else waits before one.
func (w *worker) answered(call history.Call) bool {
	return call.Outcome == history.OK || call.Outcome == history.Refused || !w.rest(errorPause)
}

func (w *worker) send(send history.Send, properties record.Properties) (receipt client.Receipt, ok bool) {
	body := bodyOf(send.Message)
	for range attempts {
		send.Call = w.ask(send.Queue, func(ctx context.Context, q client.Queue) (err error) {
			receipt, err = w.client.Send(ctx, q, properties, body)
			return err
		})
		send.Offset = receipt.Offset
		w.update(func(h *history.History) {
			h.Sends = append(h.Sends, send)
			switch send.Outcome {
			case history.OK:
				w.progress.Acknowledged++
			case history.Unknown, history.Unsent:
				w.progress.Failed++
			}
		})
		if w.answered(send.Call) {
			break
		}
	}
	return receipt, send.Outcome == history.OK
}

// decide ends a transaction. The run sends no heartbeat, so it is never asked for a verdict.
func (w *worker) decide(half history.Send, receipt client.Receipt, commit bool) {
	state := record.TransactionRollback
	if commit {
		state = record.TransactionCommit
	}
	_, offset, _ := record.ParseOffsetID(receipt.OffsetID) // a malformed one gives 0, which the broker refuses
	for range attempts {
		call := w.ask(half.Queue, func(ctx context.Context, q client.Queue) error {
			_, err := w.client.Call(ctx, q.Address, client.NewRequest(protocol.EndTransaction,
				"producerGroup", w.name, "topic", q.Topic, "commitLogOffset", offset, "tranStateTableOffset", receipt.Offset,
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
