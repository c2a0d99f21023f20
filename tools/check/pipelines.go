package check

import (
	"sync"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

const (
	pipelineDepth = 6
	pipelinePause = 200 * time.Millisecond
	// pipelineTimeouts is how many of the client's time-outs a pipeline waits. A request that was overtaken
	// may be answered only after the next election, and the order of one that timed out is not judged.
	pipelineTimeouts = 5
)

// pipeline makes rounds of sends and offset commits. After each it reads the offset, which nobody else commits.
func (w *worker) pipeline(producer int, q history.Queue) {
	var offsets unusedOffsets
	for number := 1; w.rest(pipelinePause); number += pipelineDepth {
		address := w.pick(q)
		sends, commits := w.round(history.Message{Producer: producer, Number: number}, q, address, &offsets)
		if len(sends) == 0 || sends[len(sends)-1].Outcome != history.OK {
			w.routes.avoid(address)
		}
		for _, send := range sends {
			if w.noteSend(send); send.Outcome == history.OK {
				offsets.reached(send.Offset)
			}
		}
		read := w.readOffset(w.name+pipelineGroup, q)
		w.update(func(h *history.History) { h.PipelinedOffsets = append(h.PipelinedOffsets, append(commits, read)...) })
	}
}

// round puts requests on one connection without waiting, and returns when all have ended.
func (w *worker) round(first history.Message, q history.Queue, address string, offsets *unusedOffsets) ([]history.Send, []history.OffsetCall) {
	conn, err := w.client.Conn(w.ctx, address)
	if err != nil {
		return nil, nil
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	start := func(kind history.Kind, request *transport.Command, call *history.Call, offset *int64) {
		began, await := w.Now(), w.client.Start(conn, address, request)
		answers.Go(func() {
			*call = w.timed(kind, q.Broker, address, began, func() error {
				response, err := await(pipelineTimeouts * w.options.Client.Timeout)
				if err == nil && offset != nil {
					*offset, err = client.SentOffset(response)
				}
				return err
			})
		})
	}
	// The answers are written into these, so neither may be reallocated.
	sends, commits := make([]history.Send, pipelineDepth), make([]history.OffsetCall, 0, pipelineDepth)
	// Gaps put the requests into several entries of the broker's log, so that a fault can come between two.
	longestGap := BurstLength / 8 << w.random.IntN(5)
	for i := range sends {
		send, request := &sends[i], new(transport.Command)
		send.Message, send.Queue = history.Message{Producer: first.Producer, Number: first.Number + i}, q
		client.FillSend(request, w.at(q, address), "", bodyOf(send.Message), time.Now())
		start(history.Sending, request, &send.Call, &send.Offset)
		if offset, ok := offsets.take(); w.random.IntN(2) == 0 && ok {
			commits = append(commits, history.OffsetCall{Queue: q, Commit: true, Value: offset})
			start(history.Committing, client.CommitRequest(w.name+pipelineGroup, w.at(q, address), offset), &commits[len(commits)-1].Call, nil)
		}
		time.Sleep(w.upTo(longestGap))
	}
	return sends, commits
}
