// Package client is the small Remoting client behind the command line. It uses
// only RocketMQ's own requests, Status and API aside, so it works with any broker.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

var (
	// ErrUnreachable means that no connection could be made, so the request was not sent.
	ErrUnreachable = errors.New("cannot connect")
	// ErrNoAnswer means that a request was sent, and may or may not have been carried out.
	ErrNoAnswer = errors.New("no answer")
	// ErrNoTopic means that the topic does not exist.
	ErrNoTopic = errors.New("no such topic")
	// ErrNoQueue and ErrNoOffset mean that a Subscription names a place that its topic lacks.
	ErrNoQueue, ErrNoOffset = errors.New("no such queue"), errors.New("it has no offset")
)

// Refusal is a response with a code other than success.
type Refusal struct {
	Code   int
	Remark string
	// Unchanged is the broker's word that it did nothing, where the code leaves that open.
	Unchanged bool
}

func (r *Refusal) Error() string {
	quoted := strconv.Quote(r.Remark) // so that it cannot steer a terminal
	return fmt.Sprintf("refused with code %d: %s", r.Code, strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
}

// Is makes the code for a missing topic match ErrNoTopic.
func (r *Refusal) Is(target error) bool {
	return target == ErrNoTopic && r.Code == protocol.TopicNotExist
}

func refusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Code == code
}

// Options configure a Client.
type Options struct {
	NameServers []string
	// Timeout bounds each connection attempt and each request.
	Timeout  time.Duration
	Encoding transport.Encoding
	TLS      *tls.Config
	// Connect is as in transport.DialOptions.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// User, if set, signs every request with Password.
	User, Password string
}

// Client keeps one connection to each address. It is safe for concurrent use.
type Client struct {
	options Options
	// firstAsked counts past the name servers that have failed, so that a dead one costs one wait and not one for each request.
	firstAsked atomic.Uint32

	mu          sync.Mutex
	connections map[string]*connection
}

// connection has its own lock, so that dialling one address does not hold up the others.
type connection struct {
	mu   iosync.Mutex
	conn *transport.Conn
}

// New returns a client that connects on first use.
func New(options Options) *Client {
	return &Client{options: options, connections: map[string]*connection{}}
}

// Close closes the connections, failing the requests in flight. A later request connects again.
func (c *Client) Close() {
	c.mu.Lock()
	links := maps.Clone(c.connections)
	c.mu.Unlock()
	for _, l := range links {
		l.mu.Lock()
		if l.conn != nil {
			l.conn.Close()
			l.conn = nil
		}
		l.mu.Unlock()
	}
}

// Conn returns the connection to address, dialling if there is no live one.
func (c *Client) Conn(ctx context.Context, address string) (*transport.Conn, error) {
	c.mu.Lock()
	l := c.connections[address]
	if l == nil {
		l = &connection{}
		c.connections[address] = l
	}
	c.mu.Unlock()

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		select {
		case <-l.conn.Done():
		default:
			return l.conn, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	conn, err := transport.Dial(ctx, address, transport.DialOptions{Encoding: c.options.Encoding, TLS: c.options.TLS, Connect: c.options.Connect})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	l.conn = conn
	return conn, nil
}

// Signed returns a request as it is to be sent on a Conn.
func (c *Client) Signed(request *transport.Command) *transport.Command {
	if c.options.User == "" {
		return request
	}
	signed := *request
	signed.Fields = slices.Clip(signed.Fields)
	transport.Sign(&signed, c.options.User, c.options.Password)
	return &signed
}

// NewRequest returns a request with fields given as alternating names and values.
func NewRequest(code int, fields ...any) *transport.Command {
	request := &transport.Command{Code: code}
	for pair := range slices.Chunk(fields, 2) {
		request.Fields.Add(pair[0].(string), fmt.Sprint(pair[1]))
	}
	return request
}

// Call sends a request to a broker. A response that is not a success comes with a *Refusal.
func (c *Client) Call(ctx context.Context, address string, request *transport.Command) (*transport.Command, error) {
	return c.call(ctx, address, request, c.options.Timeout)
}

func (c *Client) call(ctx context.Context, address string, request *transport.Command, timeout time.Duration) (*transport.Command, error) {
	conn, err := c.Conn(ctx, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, waited(timeout))
	defer cancel()
	response, err := conn.Call(ctx, c.Signed(request))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return outcome(address, response, err)
}

// Start sends a request on the connection to address, and does not wait, so that several can follow each
// other in order. Its result waits for the answer, for up to timeout.
func (c *Client) Start(conn *transport.Conn, address string, request *transport.Command) (await func(timeout time.Duration) (*transport.Command, error)) {
	var response *transport.Command
	ended := make(chan error, 1)
	conn.Go(c.Signed(request), func(r *transport.Command, err error) { response = r; ended <- err })
	return func(timeout time.Duration) (*transport.Command, error) {
		select {
		case err := <-ended:
			return outcome(address, response, err)
		case <-time.After(timeout):
			return outcome(address, nil, waited(timeout))
		}
	}
}

func waited(timeout time.Duration) error {
	return errors.New("waited " + notation.FormatDuration(timeout))
}

func outcome(address string, response *transport.Command, err error) (*transport.Command, error) {
	if err != nil {
		return nil, fmt.Errorf("%w from %s: %w", ErrNoAnswer, address, err)
	}
	if response.Code != protocol.Success {
		return response, &Refusal{Code: response.Code, Remark: response.Remark, Unchanged: response.Fields.Get(protocol.UnchangedField) == "true"}
	}
	return response, nil
}

// AskNameServer sends a request to each name server in turn, until one answers.
func (c *Client) AskNameServer(ctx context.Context, request *transport.Command) (*transport.Command, error) {
	return c.askNameServer(ctx, request, true)
}

func (c *Client) askNameServer(ctx context.Context, request *transport.Command, repeatable bool) (*transport.Command, error) {
	failures, first, count := []error{}, c.firstAsked.Load(), uint32(len(c.options.NameServers))
	var declined *transport.Command
	for i := range count {
		response, err := c.Call(ctx, c.options.NameServers[(first+i)%count], request)
		unavailable, unchanged := unavailability(response)
		if unavailable || response == nil && ctx.Err() == nil {
			c.firstAsked.Store(first + i + 1)
		}
		if unchanged { // the next node may not be cut off, or have a disk that hangs
			declined = cmp.Or(declined, response)
		} else if response != nil || !repeatable && errors.Is(err, ErrNoAnswer) {
			return response, err
		}
		failures = append(failures, err)
	}
	if declined != nil {
		return declined, nil
	} else if len(failures) == 0 {
		return nil, fmt.Errorf("%w: no name server was given", ErrUnreachable)
	}
	return nil, errors.Join(failures...)
}

func intField(response *transport.Command, name string) (int64, error) {
	n, err := strconv.ParseInt(response.Fields.Get(name), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the broker's answer has no valid %s: %w", name, err)
	}
	return n, nil
}
