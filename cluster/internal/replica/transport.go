package replica

import (
	"context"
	"iter"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/internal/codec"
)

const (
	dialTimeout = time.Second
	callTimeout = 2 * time.Second
	// bulkTimeout allows for a slow disk. A dead peer is found sooner, by its heartbeats.
	bulkTimeout = 30 * time.Second
)

// transport implements raftadapter.Transport.
type transport struct{ r *Replica }

func (t transport) Follower(id string, term uint64) raftadapter.Follower {
	if l := t.r.leadership(term); l != nil {
		return l.follower(ID(id))
	}
	return nil
}

func (t transport) RequestVote(ctx context.Context, id string, request *raftadapter.VoteRequest, preVote bool) (answer raftadapter.VoteAnswer, err error) {
	switch {
	case !preVote:
		err = t.r.call(ctx, ID(id), kindVote, request, &answer)
	case t.r.impairment() == nil: // else it is not granted: only the elector can tell whether such a replica has to stand
		err = t.r.call(ctx, ID(id), kindPreVote, request, &answer)
	}
	return answer, err
}

// dial returns a connection that closes when ctx ends.
func (r *Replica) dial(ctx context.Context, target ID) (*link.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := r.config.Dial(dialing, target)
	if err != nil {
		return nil, err
	}
	return link.New(ctx, conn), nil
}

// call makes one call on a connection of its own. Elections are too rare to keep one fresh.
func (r *Replica) call(ctx context.Context, target ID, kind link.Kind, request, answer codec.Value) error {
	conn, err := r.dial(ctx, target)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Call(callTimeout, kind, request, answer)
}

// callAll asks all the other servers at once, and yields the answers as they come, until ctx ends.
// It leaves out those that refuse or cannot be reached.
func callAll[A any, P pointerTo[A]](ctx context.Context, r *Replica, servers []ID, kind link.Kind, request codec.Value) iter.Seq[P] {
	return func(yield func(P) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		answers := make(chan P, len(servers))
		for _, id := range servers {
			r.spawn(func() {
				answer := P(new(A))
				if id == r.id || r.call(ctx, id, kind, request, answer) != nil {
					answer = nil
				}
				answers <- answer
			})
		}
		for range servers {
			select {
			case answer := <-answers:
				if answer != nil && !yield(answer) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
