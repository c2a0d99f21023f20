package remoting

import (
	"context"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	// relayPatience is how long a relayed request counts as in flight, and holds back those for a new holder.
	relayPatience = 2500 * time.Millisecond
	// maxRelayed bounds a connection's requests that the holder has not answered.
	maxRelayed = 20_000
	// maxKeptHeartbeatBytes bounds the heartbeat that a session keeps.
	maxKeptHeartbeatBytes = 64 << 10
	// redialPause is how long requests are refused at once after no holder was found, so that they do not each wait in turn.
	redialPause = time.Second
	// relayLinger lets the pulls that are held on a former holder end.
	relayLinger = time.Minute
	// smallBytes is what a pull may keep while it is held, and an answer while the client does not read.
	smallBytes = 4 << 10
)

var errStopping = core.Unavailable.Errorf("the node is stopping")

// mayBeHeld has the requests that wait for messages, by the 16 bits of their codes that the binary header keeps.
var mayBeHeld = map[int16]bool{protocol.PullMessage: true, protocol.LitePullMessage: true, protocol.PopMessage & math.MaxUint16: true}

// relay carries a session's requests to one holder of its group, and that holder's back.
type relay struct {
	*service.Upstream
	conn    *transport.Conn
	session *session
	// prompt counts the requests that are expected to be answered soon, and unanswered has a token for each of all.
	prompt     sync.WaitGroup
	unanswered chan struct{}
	// superseded says that later requests go to another holder, and may overtake those that are late here.
	superseded atomic.Bool
}

// keepHeartbeat remembers the latest, by which a holder that the session moves to learns its subscriptions at once.
func (s *session) keepHeartbeat(request *transport.Request) {
	switch code := int16(request.Code); {
	case code == protocol.Heartbeat && commandBytes(&request.Command) <= maxKeptHeartbeatBytes:
		s.heartbeat = new(request.Command)
		s.heartbeat.Remark, s.heartbeat.Fields = "", slices.Clone(request.Fields)
		for i, field := range request.Fields { // which would keep all of the frame's header
			s.heartbeat.Fields[i].Key, s.heartbeat.Fields[i].Value = strings.Clone(field.Key), strings.Clone(field.Value)
		}
	case code == protocol.Heartbeat, code == protocol.UnregisterClient:
		s.heartbeat = nil
	}
}

func commandBytes(command *transport.Command) int {
	size := len(command.Body) + len(command.Remark)
	for _, field := range command.Fields {
		size += len(field.Key) + len(field.Value) + 32
	}
	return size
}

// pass relays a call. It runs on the connection's read goroutine.
func (s *session) pass(c *call) {
	if mayBeHeld[int16(c.Code)] && s.shared.Stopping() { // or the holder would pop messages that nobody gets
		c.refuseWhileStalled(int16(c.Code), errStopping)
		return
	}
	if s.relay == nil || s.relay.hasEnded() || s.relay.Outdated() {
		if s.unrelayed.err == nil || time.Since(s.unrelayed.at) >= redialPause {
			s.unrelayed.err = s.connect()
			s.unrelayed.at = time.Now()
		}
		if s.unrelayed.err != nil {
			c.refuseWhileStalled(int16(c.Code), s.unrelayed.err)
			return
		}
	}
	s.relay.forward(c)
}

func (s *session) connect() error {
	if former := s.relay; former != nil {
		former.prompt.Wait() // so that no request overtakes them
		former.superseded.Store(true)
		time.AfterFunc(relayLinger, former.conn.Close)
		s.relay = nil
	}
	upstream, err := s.shared.Relay()
	if err != nil {
		return err
	}
	r := &relay{Upstream: upstream, session: s, unanswered: make(chan struct{}, maxRelayed)}
	r.conn, _ = transport.Dial(context.Background(), "", transport.DialOptions{ // only Connect could fail
		Connect:  func(context.Context, string, string) (net.Conn, error) { return upstream, nil },
		Encoding: transport.Binary, OnRequest: r.push, Logger: s.port.server.services.Logger,
	})
	go func() {
		if s.shared.AwaitLoss(upstream, r.conn.Done()); s.shared.HasLeft() {
			_ = r.conn.Notify(&transport.Command{Code: protocol.ClientLeft}) // or its registrations end a while later
		}
		ctx, cancel := context.WithTimeout(context.Background(), relayPatience)
		defer cancel()
		_ = r.conn.Flush(ctx) // a client may close right after a one-way request
		r.conn.Close()
	}()
	if s.relay = r; s.heartbeat != nil {
		ctx, cancel := context.WithTimeout(s.shared.Context(), relayPatience)
		defer cancel()
		_, _ = r.conn.Call(ctx, s.heartbeat) // the client's next one makes up for a failure
	}
	return nil
}

func (r *relay) hasEnded() bool {
	select {
	case <-r.conn.Done():
		return true
	default:
		return false
	}
}

func (r *relay) forward(c *call) {
	request, code := c.Request, int16(c.Code)
	select {
	case r.unanswered <- struct{}{}:
	default:
		c.answer(nil, core.Unchanged(core.Busy.Errorf("this connection has %d requests that wait for node %s; send fewer at a time", maxRelayed, r.Node)))
		return
	}
	if request.OneWay() {
		_ = r.conn.Notify(&request.Command) // nobody hears of a failure
		r.prompt.Go(func() {
			r.awaitTaken()
			<-r.unanswered
			request.Drop()
		})
		return
	}
	silent := c.wantsSilence(code)
	fail := func(err error) {
		if silent {
			request.Drop()
		} else {
			request.Reply(failure(err))
		}
	}
	var settle func() (unanswered bool)
	if mayBeHeld[code] && commandBytes(&request.Command) <= smallBytes {
		settle = r.hold(request, fail)
	} else {
		settle = r.expect(request, fail)
	}
	r.conn.Go(&request.Command, func(response *transport.Command, err error) {
		switch <-r.unanswered; {
		case !settle():
		case err == nil:
			r.answer(request, response)
		default:
			fail(core.Unavailable.Errorf("%s was relayed to node %s, which did not answer: %w", r.session.port.group.Name(), r.Node, err))
		}
	})
}

// hold parks a request that waits for messages. Like those that are held here, it is answered when this node stops.
func (r *relay) hold(request *transport.Request, fail func(error)) (settle func() (unanswered bool)) {
	relayed := &r.session.port.server.relayedHolds
	request.Park()
	relayed.Add(1)
	cancel := r.session.shared.AfterStop(func() {
		defer relayed.Add(-1)
		fail(errStopping)
	})
	return func() bool {
		unanswered := cancel()
		if unanswered {
			relayed.Add(-1)
		}
		return unanswered
	}
}

// expect counts a request as prompt until it is answered or late. One that may have been overtaken fails, since
// those that succeed keep their order.
func (r *relay) expect(request *transport.Request, fail func(error)) (settle func() (unanswered bool)) {
	r.prompt.Add(1)
	timer := time.AfterFunc(relayPatience, func() {
		r.prompt.Done()
		r.awaitTaken()
		request.Park()
	})
	return func() bool {
		if timer.Stop() {
			r.prompt.Done()
		} else if r.superseded.Load() {
			fail(core.Unavailable.Errorf("%s was relayed to node %s, which did not answer in time", r.session.port.group.Name(), r.Node))
			return false
		}
		return true
	}
}

// awaitTaken ends a relay whose holder has stopped reading, since nothing else bounds what waits for it.
func (r *relay) awaitTaken() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*relayPatience)
	defer cancel()
	if r.conn.Flush(ctx) != nil {
		r.conn.Close()
	}
}

// answer waits for the client to have room for a large one. Meanwhile the holder is not read, and so holds back the rest.
func (r *relay) answer(request *transport.Request, response *transport.Command) {
	if len(response.Body) <= smallBytes {
		request.Reply(response)
		return
	}
	taken := make(chan struct{})
	request.ReplyLazily(len(response.Body), func() *transport.Command {
		close(taken)
		return response
	})
	select {
	case <-taken:
	case <-request.Conn.Done():
	}
}

// push passes one of the holder's requests to the client.
func (r *relay) push(request *transport.Request) {
	if request.OneWay() {
		_ = r.session.conn.Notify(&request.Command) // as on the holder, the client may miss it
		request.Drop()
		return
	}
	r.session.conn.Go(&request.Command, func(response *transport.Command, err error) {
		if err != nil {
			request.Drop()
		} else {
			request.Reply(response)
		}
	})
}
