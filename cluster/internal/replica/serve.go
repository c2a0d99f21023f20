package replica

import (
	"cmp"
	"fmt"
	"net"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/internal/codec"
)

// Accept takes over a connection that a peer's Dial made to this replica, and returns at once.
func (r *Replica) Accept(conn net.Conn) {
	s := &session{r: r, conn: link.New(r.ctx, conn)}
	r.spawn(s.serve)
}

// session is one accepted connection.
type session struct {
	r      *Replica
	conn   *link.Conn
	leader ID     // whose appends or heartbeats it carries, if anyone's
	state  []byte // of the checkpoint that is being offered
}

func (s *session) serve() {
	defer s.conn.Close()
	var err error
	for err == nil {
		var frame link.Frame
		if frame, err = s.conn.Receive(); err == nil {
			err = s.handle(frame)
		}
	}
	s.r.receiver.end(s)
	if s.leader != "" {
		s.r.logger.Debug("a leader's connection has ended", "leader", s.leader.Node(), "error", err)
		s.r.elector.disconnected(s.leader)
	}
}

// handle's error ends the connection.
func (s *session) handle(frame link.Frame) error {
	if err := s.r.checkRoom(frame.Kind); err != nil {
		return err
	}
	switch frame.Kind {
	case kindAppend:
		return reply(s, frame, s.append)
	case kindHeartbeat:
		return reply(s, frame, s.heartbeat)
	case kindCommit:
		_, err := decodeFor(frame, s.append)
		return err
	case kindVote, kindPreVote:
		return reply(s, frame, s.vote)
	case kindPoll:
		return reply(s, frame, s.r.elector.answerPoll)
	case kindCampaign:
		return s.conn.Answer(link.Empty{}, s.r.acceptTransfer())
	case kindState:
		return s.conn.Answer(link.Empty{}, s.addState(frame.Payload))
	case kindOffer:
		return reply(s, frame, s.considerOffer)
	case kindRecords:
		return reply(s, frame, s.stage)
	case kindFetch:
		return reply(s, frame, s.fetch)
	case kindSyncTime:
		return s.conn.Answer(s.r.measureDisk())
	case kindRead:
		return reply(s, frame, s.readIndex)
	case kindForward:
		var from forwarding
		if err := codec.Decode(frame.Message, &from); err != nil {
			return err
		}
		return s.r.serveForwarding(s.conn, from)
	}
	return fmt.Errorf("unknown message kind %d", frame.Kind)
}

type pointerTo[M any] interface {
	*M
	codec.Value
}

// decodeFor passes a frame's message to its handler.
func decodeFor[M, A any, P pointerTo[M]](frame link.Frame, handler func(P, link.Frame) (A, error)) (answer A, err error) {
	m := P(new(M))
	if err := codec.Decode(frame.Message, m); err != nil {
		return answer, err
	}
	return handler(m, frame)
}

// reply is decodeFor, and sends the answer or the refusal.
func reply[M any, A codec.Value, P pointerTo[M]](s *session, frame link.Frame, handler func(P, link.Frame) (A, error)) error {
	return s.conn.Answer(decodeFor(frame, handler))
}

func (s *session) append(m *raftadapter.AppendRequest, frame link.Frame) (*raftadapter.AppendAnswer, error) {
	if w := s.r.config.Watchdog; w.Stuck() { // appends would only gather
		s.leader = "" // it will disconnect, and is not lost
		return nil, cmp.Or(w.Err(), raftadapter.ErrBlocked)
	}
	s.leader = ID(m.Leader)
	s.r.pace(&s.r.backlog.index, int64(m.PrevIndex), int64(m.Commit), len(frame.Payload))
	return s.r.raft.HandleAppend(m, frame.Payload)
}

func (s *session) heartbeat(m *raftadapter.AppendRequest, _ link.Frame) (*raftadapter.AppendAnswer, error) {
	w := s.r.config.Watchdog
	answer := s.r.raft.HandleHeartbeat(m.Leader, m.Term, w.Stuck())
	if w.Hangs() { // the refusal has the leader count this replica as absent
		s.leader = ""
		return nil, errDiskHangs
	}
	s.leader = ID(m.Leader)
	return answer, nil
}

func (s *session) vote(m *raftadapter.VoteRequest, frame link.Frame) (*raftadapter.VoteAnswer, error) {
	switch {
	case s.r.config.Watchdog.Stuck():
		return nil, raftadapter.ErrBlocked // it could store no vote
	case frame.Kind == kindPreVote:
		return s.r.raft.HandlePreVote(m)
	}
	return s.r.raft.HandleVote(m)
}
