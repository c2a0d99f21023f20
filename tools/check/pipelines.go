package check

import (
	"context"
	"sync"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

const (
	pipelineDepth = 6
	pipelinePause = 200 * time.Millisecond
)

// pipeline makes rounds of sends and offset commits, each round on one connection and without waiting
// for answers. After a round it reads the offset, which nobody else commits.
func (w *worker) pipeline(producer int, q history.Queue) {
	var offsets unusedOffsets
	for number := 1; w.rest(pipelinePause); number += pipelineDepth {
		at := w.at(q, w.pick(q))
		conn, err := w.client.Conn(w.ctx, at.Address)
		if err != nil {
			w.routes.shun(at.Address)
			continue
		}
		var answers sync.WaitGroup
		start := func(kind history.Kind, call *history.Call, request *transport.Command, read func(*transport.Command) error) {
			began, await := w.Now(), w.client.Start(conn, at.Address, request)
			answers.Go(func() {
				*call = w.timed(kind, q.Broker, at.Address, began, func() error {
					response, err := await()
					if err != nil {
						return err
					}
					return read(response)
				})
			})
		}
		var sends [pipelineDepth]history.Send
		commits := make([]history.OffsetCall, 0, pipelineDepth+1) // never grows, so its elements stay in place
		// Gaps put the requests into several entries of the broker's log, so that a fault can come between two.
		longestGap := BurstLength / 8 << w.random.IntN(5)
		for i := range sends {
			send, request := &sends[i], new(transport.Command)
			send.Message, send.Queue = history.Message{Producer: producer, Number: number + i}, q
			client.FillSend(request, at, "", bodyOf(send.Message), time.Now())
			start(history.Sending, &send.Call, request, func(response *transport.Command) (err error) {
				send.Offset, err = client.SentOffset(response)
				return err
			})
			if w.random.IntN(2) == 0 {
				if offset, ok := offsets.take(); ok {
					commits = append(commits, history.OffsetCall{Queue: q, Commit: true, Value: offset})
					start(history.Committing, &commits[len(commits)-1].Call, client.CommitRequest(w.name+pipelineGroup, at, offset), func(*transport.Command) error { return nil })
				}
			}
			sleep(w.ctx, w.upTo(longestGap))
		}
		answers.Wait()
		for _, send := range sends {
			if w.noteSend(send); send.Outcome == history.OK {
				offsets.reached(send.Offset)
			} else {
				w.routes.shun(at.Address)
			}
		}
		read := history.OffsetCall{Queue: q}
		read.Call = w.ask(history.ReadingOffset, q, func(ctx context.Context, q client.Queue) (err error) {
			read.Value, _, err = w.client.GroupOffset(ctx, w.name+pipelineGroup, q)
			return err
		})
		w.update(func(h *history.History) { h.PipelinedOffsets = append(h.PipelinedOffsets, append(commits, read)...) })
	}
}
