package check

import (
	"context"
	"math/rand/v2"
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
func (r *Run) produce(producer int, q history.Queue) {
	interval := time.Second * time.Duration(len(r.queues)*producersPerQueue) / time.Duration(r.options.Rate)
	for number, next := 1, time.Now(); pause(r.writers, time.Until(next)); number++ {
		next = time.Now().Add(interval)
		send := history.Send{Message: history.Message{Producer: producer, Number: number}, Queue: q}
		var properties record.Properties
		switch lot := rand.IntN(100); {
		case lot < 10 && r.does(Timers):
			send.Delay = time.Duration(1+rand.Int64N(longestDelay.Milliseconds())) * time.Millisecond
			r.sendTimer(send, properties.With(record.PropTimerDelayMs, strconv.FormatInt(send.Delay.Milliseconds(), 10)))
		case lot == 10 && r.does(Timers):
			r.send(send, properties.With(record.PropTimerDelaySec, century))
		case lot >= 90 && r.does(Transactions):
			send.Half = true
			if half, ok := r.send(send, properties.With(record.PropTransaction, "true").With(record.PropProducerGroup, r.name)); ok {
				r.decide(send, half, lot%2 == 0)
			}
		default:
			if receipt, ok := r.send(send, properties); ok {
				r.offsets[q].reached(receipt.Offset)
			}
		}
	}
}

func (r *Run) sendTimer(send history.Send, properties record.Properties) {
	r.update(func(*history.History) { r.unfired[send.Message] = true })
	if _, ok := r.send(send, properties); !ok {
		r.update(func(*history.History) { delete(r.unfired, send.Message) })
	}
}

// answered reports whether a call needs no retry, or else waits before one.
func (r *Run) answered(call history.Call) bool {
	return call.Outcome == history.OK || call.Outcome == history.Refused || !pause(r.writers, errorPause)
}

func (r *Run) send(send history.Send, properties record.Properties) (receipt client.Receipt, ok bool) {
	body := bodyOf(send.Message)
	for range attempts {
		send.Call = r.ask(send.Queue, func(ctx context.Context, q client.Queue) (err error) {
			receipt, err = r.client.Send(ctx, q, properties, body)
			return err
		})
		send.Offset = receipt.Offset
		r.update(func(h *history.History) {
			h.Sends = append(h.Sends, send)
			switch send.Outcome {
			case history.OK:
				r.progress.Acknowledged++
			case history.Unknown, history.Unsent:
				r.progress.Failed++
			}
		})
		if r.answered(send.Call) {
			break
		}
	}
	return receipt, send.Outcome == history.OK
}

// decide ends a transaction. The run sends no heartbeat, so it is never asked for a verdict.
func (r *Run) decide(half history.Send, receipt client.Receipt, commit bool) {
	state := record.TransactionRollback
	if commit {
		state = record.TransactionCommit
	}
	_, offset, _ := record.ParseOffsetID(receipt.OffsetID) // a malformed one gives 0, which the broker refuses
	for range attempts {
		call := r.ask(half.Queue, func(ctx context.Context, q client.Queue) error {
			_, err := r.client.Call(ctx, q.Address, client.NewRequest(protocol.EndTransaction,
				"producerGroup", r.name, "topic", q.Topic, "commitLogOffset", offset, "tranStateTableOffset", receipt.Offset,
				"commitOrRollback", state, "fromTransactionCheck", false, "msgId", receipt.ID, "transactionId", receipt.ID))
			return err
		})
		r.update(func(h *history.History) {
			h.Decisions = append(h.Decisions, history.Decision{Call: call, Message: half.Message, Commit: commit})
		})
		if r.answered(call) {
			return
		}
	}
}
