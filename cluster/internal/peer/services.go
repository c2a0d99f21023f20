package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	// MaxBodyBytes bounds a request and a response.
	MaxBodyBytes = 64 << 20

	// ProbeTimeout bounds a call that its handler answers from memory.
	ProbeTimeout = time.Second

	maxCallFrameBytes = MaxBodyBytes + 64<<10
	maxCallsInFlight  = 1 << 15 // for each connection
	writeTimeout      = 10 * time.Second
)

type request struct {
	id      uint64
	service string        // "" cancels the call with that id, if it has a timeout
	timeout time.Duration // 0 = as long as the connection lasts
	body    []byte
}

func (r *request) Fields(c *codec.Coder) {
	codec.Int(c, &r.id)
	codec.String(c, &r.service)
	codec.Int(c, &r.timeout)
	codec.Bytes(c, &r.body)
}

type response struct {
	id     uint64
	failed bool // then body is the error's text
	body   []byte
}

func (r *response) Fields(c *codec.Coder) {
	codec.Int(c, &r.id)
	codec.Bool(c, &r.failed)
	codec.Bytes(c, &r.body)
}

// Handler answers one call. Its ctx ends with the connection and, if the caller has a deadline, when that gives up.
type Handler = func(ctx context.Context, from string, request []byte) ([]byte, error)

// Services is a table of handlers by name. The zero value is empty.
type Services struct{ handlers sync.Map }

// Handle registers h for a service, in place of any earlier handler.
func (s *Services) Handle(service string, h Handler) { s.handlers.Store(service, h) }

// Call runs a service's handler in this process.
func (s *Services) Call(ctx context.Context, from, service string, body []byte) ([]byte, error) {
	h, ok := s.handlers.Load(service)
	if !ok {
		return nil, fmt.Errorf("the node does not offer %q; it is still starting, or runs another version", service)
	}
	return h.(Handler)(ctx, from, body)
}

// Serve returns what answers the calls of the named caller, concurrently, until the connection ends.
func (s *Services) Serve(from string) ConnHandler {
	return func(ctx context.Context, conn net.Conn) {
		var calls sync.WaitGroup
		defer calls.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		calls.Go(func() {
			<-ctx.Done()
			_ = conn.Close()
		})
		var writing iosync.Mutex
		var timed sync.Map // the context.CancelFunc of each call, by its id
		slots := make(chan struct{}, maxCallsInFlight)
		for input := bufio.NewReader(conn); ; {
			var r request
			if readFrame(input, &r, maxCallFrameBytes) != nil {
				return
			}
			if r.service == "" {
				if end, running := timed.Load(r.id); running {
					end.(context.CancelFunc)()
				}
				continue
			}
			slots <- struct{}{}
			call, end := ctx, context.CancelFunc(func() {})
			if r.timeout > 0 {
				call, end = context.WithTimeout(ctx, r.timeout)
				timed.Store(r.id, end)
			}
			calls.Go(func() {
				defer func() { <-slots }()
				answer := s.answer(call, from, &r)
				timed.Delete(r.id)
				end()
				writing.Lock()
				defer writing.Unlock()
				if send(conn, answer) != nil {
					cancel()
				}
			})
		}
	}
}

func (s *Services) answer(ctx context.Context, from string, r *request) *response {
	body, err := s.Call(ctx, from, r.service, r.body)
	if err == nil {
		err = checkBody("response", body)
	}
	if err != nil {
		return &response{id: r.id, failed: true, body: []byte(err.Error())}
	}
	return &response{id: r.id, body: body}
}

func checkBody(kind string, body []byte) error {
	if len(body) > MaxBodyBytes {
		return fmt.Errorf("a %s of %d bytes exceeds the limit of %d", kind, len(body), MaxBodyBytes)
	}
	return nil
}

func send(conn net.Conn, v codec.Value) error {
	if err := conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	return writeFrame(conn, v)
}

// JSON adapts a typed function to a Handler. JSON lets releases add fields to rare calls.
func JSON[Request, Response any](h func(context.Context, Request) (Response, error)) Handler {
	return func(ctx context.Context, _ string, body []byte) ([]byte, error) {
		var r Request
		if err := json.Unmarshal(body, &r); err != nil {
			return nil, fmt.Errorf("malformed request: %w", err)
		}
		answer, err := h(ctx, r)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	}
}

// None is an empty request or response.
type None struct{}

// Getter adapts a function that needs no request and cannot fail.
func Getter[Response any](get func() Response) Handler {
	return JSON(func(context.Context, None) (Response, error) { return get(), nil })
}

// Action adapts a function that answers only whether it succeeded.
func Action[Request any](do func(context.Context, Request) error) Handler {
	return JSON(func(ctx context.Context, request Request) (None, error) { return None{}, do(ctx, request) })
}

// Caller makes calls to one node.
type Caller func(ctx context.Context, service string, request []byte) ([]byte, error)

// Ask calls a service that was registered through JSON.
func Ask[Response any](ctx context.Context, call Caller, service string, request any) (Response, error) {
	var answer Response
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	if body, err = call(ctx, service, body); err != nil {
		return answer, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}

// Probe calls a service that needs no request, and gives it ProbeTimeout to answer.
func Probe[Response any](ctx context.Context, call Caller, service string) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	return Ask[Response](ctx, call, service, None{})
}

// Do calls an Action.
func (call Caller) Do(ctx context.Context, service string, request any) error {
	_, err := Ask[None](ctx, call, service, request)
	return err
}
