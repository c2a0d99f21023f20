package check

import (
	"context"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// sendBack says that consuming a stored message has failed, for as long as the load goes on.
func (w *worker) sendBack(q history.Queue, failed history.Seen, logOffset int64) {
	retry := arrival{message: failed.Message, retries: failed.Retries + 1}
	for range attempts {
		// In this order, so that Finish either waits for the retry or prevents it.
		if w.expect(retry, +1); w.writers.Err() != nil {
			w.expect(retry, -1)
			return
		}
		back := history.SendBack{Message: failed.Message, Retries: failed.Retries}
		back.Call = w.ask(history.SendingBack, q, func(ctx context.Context, q client.Queue) error {
			_, err := w.client.Call(ctx, q.Address, client.NewRequest(protocol.SendMessageBack, "group", w.name, "originTopic", q.Topic,
				"offset", logOffset, "delayLevel", 0, "maxReconsumeTimes", len(w.history.RetryDelays)))
			return err
		})
		w.update(func(h *history.History) { h.SendBacks = append(h.SendBacks, back) })
		if back.Outcome != history.OK {
			w.expect(retry, -1)
		}
		if w.answered(back.Call) {
			return
		}
	}
}

// readRetries reads the retry or the dead-letter topic under q's broker name. It fails every retry again.
func (w *worker) readRetries(q history.Queue, prefix string) {
	for offset := int64(0); w.rest(pullPause); {
		var pulled client.Pulled
		call := w.ask(history.Other, q, func(ctx context.Context, q client.Queue) (err error) {
			q.Topic, q.ID = prefix+w.name, 0
			pulled, err = w.client.Pull(ctx, w.name, "*", q, offset, pullHold)
			return err
		})
		if call.Outcome != history.OK {
			continue
		}
		if pulled.Moved && pulled.Min > offset && w.options.Expiring {
			w.update(func(h *history.History) { h.RetriesExpired = true })
		}
		offset = max(offset, pulled.Next)
		for _, m := range pulled.Messages {
			retry := history.Retry{Call: call, Seen: observe(m), Dead: prefix == protocol.DeadLetterPrefix}
			w.update(func(h *history.History) { h.Retries = append(h.Retries, retry) })
			if !retry.Dead {
				w.sendBack(q, retry.Seen, m.LogOffset())
			}
			w.expect(arrival{message: retry.Message, retries: retry.Retries}, -1)
		}
	}
}
