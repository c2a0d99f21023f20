package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/store"
)

const (
	// chunkBytes is all that a catch-up has in flight, so live traffic never queues behind more.
	chunkBytes = 1 << 20
	// installTimeout allows the follower to sync and adopt what it has staged.
	installTimeout   = 5 * time.Minute
	progressInterval = 5 * time.Second
	// renewalInterval is how long an attempt keeps the leader from deleting anything, if it is gaining on the leader.
	renewalInterval = time.Minute
)

// errSuperseded ends an attempt so that the next takes a later checkpoint, and lets go of the logs before it.
var errSuperseded = errors.New("there is a later checkpoint")

// SendCheckpoint brings a follower that the log no longer reaches to the stored checkpoint: first the
// CommitLog that it lacks, then the checkpoint. An attempt resumes where the last one ended.
func (f *follower) SendCheckpoint() (term uint64, done bool, err error) {
	var answer offerAnswer
	for superseded := true; superseded && err == nil; {
		err = f.use(&f.bulk, func(conn *link.Conn) (err error) {
			t := catchUp{follower: f, conn: conn, logger: f.l.r.logger.With("follower", f.id.Node())}
			answer, err = t.run()
			if superseded = errors.Is(err, errSuperseded); err == nil || superseded {
				f.catchUpError = ""
				return nil
			}
			if f.ctx.Err() == nil && err.Error() != f.catchUpError {
				f.catchUpError = err.Error()
				t.logger.Warn("catch-up was interrupted and will resume", "error", err)
			}
			return err
		})
		f.bulk.disconnect() // the follower's session holds the checkpoint
	}
	return answer.Term, answer.Done, err
}

// catchUp is one attempt at a catch-up.
type catchUp struct {
	*follower
	conn   *link.Conn
	logger *slog.Logger
}

func (t catchUp) run() (answer offerAnswer, err error) {
	r := t.l.r
	// The CommitLog and the Raft log are retained before the checkpoint is read, so that a newer one cannot remove what it needs.
	defer r.FSM().Store().Pin()()
	t.update(func() { t.retainFrom = r.checkpoint.Load().Index })
	checkpoint, err := r.readCheckpoint()
	if err != nil {
		return answer, err
	}
	for part := range slices.Chunk(checkpoint.State, chunkBytes) {
		if err := t.conn.Call(bulkTimeout, kindState, link.Empty{}, link.Empty{}, part); err != nil {
			return answer, err
		}
	}
	for {
		if err := t.conn.Call(installTimeout, kindOffer, &offer{Leader: r.id, Term: t.l.term, At: checkpoint.Position}, &answer); err != nil {
			return answer, err
		}
		if answer.Done {
			t.logger.Info("the follower has reached the checkpoint", "index", checkpoint.Index)
			t.update(func() { t.state.MatchIndex = checkpoint.Index })
		}
		if answer.Done || answer.From >= answer.To {
			return answer, nil
		}
		if err := t.sendRecords(answer.From, answer.To, checkpoint.Index); err != nil {
			return answer, err
		}
	}
}

func (t catchUp) sendRecords(from, to store.LogOffset, checkpoint uint64) error {
	r, total := t.l.r, int64(to-from)
	began, end := time.Now(), r.FSM().ConfirmOffset()
	t.logger.Info("sending a follower the messages that it lacks", "size", humanize.IBytes(uint64(total)))
	var buffer []byte
	for at, reported := from, time.Now(); at < to; {
		if time.Since(reported) >= progressInterval {
			reported = time.Now()
			t.logger.Info("catch-up goes on", "sent", humanize.IBytes(uint64(at-from)), "size", humanize.IBytes(uint64(total)))
		}
		// One that gains little must reach this checkpoint, or it might never end. But it may not fill the disk for that.
		if time.Since(began) >= renewalInterval && r.checkpoint.Load().Index > checkpoint && (at-from > 2*(r.FSM().ConfirmOffset()-end) || r.config.Disk.Short()) {
			return errSuperseded
		}
		chunk, next, err := r.FSM().Store().ReadLog(buffer[:0], at, to, chunkBytes)
		if err != nil {
			return err
		}
		var staged logPosition
		if err := t.conn.Call(bulkTimeout, kindRecords, &logPosition{at}, &staged, chunk); err != nil {
			return err
		}
		if staged.Offset != next {
			return fmt.Errorf("the follower staged the CommitLog up to offset %d instead of %d", staged.Offset, next)
		}
		buffer, at = chunk, next
	}
	return nil
}
