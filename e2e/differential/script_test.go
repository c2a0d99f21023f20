//go:build java

package differential

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// request is a value, so that one row's changes do not reach the next. In its fields and in a JSON
// body, $ stands for the prefix that keeps a subject's topics, groups and clients apart from the others'.
type request struct {
	code   int
	fields map[string]string
	body   string
}

func req(code int, fields ...string) request {
	return request{code: code, fields: map[string]string{}}.with(fields...)
}

// with sets each "name=value", and removes each "-name".
func (r request) with(fields ...string) request {
	r.fields = maps.Clone(r.fields)
	for _, field := range fields {
		if name, value, set := strings.Cut(field, "="); set {
			r.fields[name] = value
		} else {
			delete(r.fields, strings.TrimPrefix(name, "-"))
		}
	}
	return r
}

func (r request) as(code int) request {
	r.code = code
	return r
}

func (r request) withBody(body string) request {
	r.body = body
	return r
}

// row is one answer of one server, with what the table says of it.
type row struct {
	name, place string
	request     int
	*transport.Command
	answer answer
	want   int // RocketMQ's response code
	pins   []pin
}

// is gives the code of a row that is no success.
func (r *row) is(code int) *row {
	r.want = code
	return r
}

// differs names an entry of the page and all that differs under it, each as "path: RocketMQ's | raftmq's".
func (r *row) differs(entry string, lines ...string) *row {
	r.pins = append(r.pins, pins(entry, lines...)...)
	return r
}

// codes is differs for response codes. The rest of such answers is not compared.
func (r *row) codes(entry string, theirs, ours int) *row {
	return r.is(theirs).differs(entry, fmt.Sprintf("code: %d | %d", theirs, ours))
}

// malformed is for a request that RocketMQ throws on.
func (r *row) malformed() *row {
	return r.codes("malformed requests", protocol.SystemError, protocol.InvalidParameter)
}

// senseless is for a request that RocketMQ takes although it cannot mean anything.
func (r *row) senseless() *row {
	return r.codes("senseless requests", protocol.Success, protocol.InvalidParameter)
}

// only leaves all but the code and the paths that match out of the comparison, in a row that is about one thing.
func (r *row) only(patterns ...string) *row {
	maps.DeleteFunc(r.answer, func(path, _ string) bool {
		return path != "code" && !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, path) })
	})
	return r
}

// namesOnly compares which paths an answer has, and not their values.
func (r *row) namesOnly() *row {
	for path := range r.answer {
		if path != "code" {
			r.answer[path] = "<figure>"
		}
	}
	return r
}

// script is one run of a subject against one server. Its own methods speak to the broker.
type script struct {
	*client
	nameServer *client
	t          *testing.T
	server     server
	prefix     string
	sent       map[string]string // CommitLog offsets, and the rows that stored messages there
	rows       []*row
}

func play(t *testing.T, to server, prefix string, rows func(*script)) []*row {
	s := &script{t: t, server: to, prefix: prefix, sent: map[string]string{}}
	s.client, s.nameServer = s.connect(), s.dial(to.nameServer)
	rows(s)
	return s.rows
}

// client is a connection. It answers the server's own requests, and keeps them for pushed.
type client struct {
	s      *script
	conn   *transport.Conn
	pushes chan *transport.Command
}

// connect opens another connection to the broker.
func (s *script) connect() *client { return s.dial(s.server.broker) }

func (s *script) dial(addr string) *client {
	c := &client{s: s, pushes: make(chan *transport.Command, 1000)}
	var err error
	c.conn, err = transport.Dial(s.t.Context(), addr, transport.DialOptions{OnRequest: func(r *transport.Request) {
		select {
		case c.pushes <- &r.Command:
		default:
		}
		r.Reply(&transport.Command{Body: []byte(s.expand(clientAnswers[r.Code]))})
	}})
	require.NoError(s.t, err)
	s.t.Cleanup(c.conn.Close)
	return c
}

func (s *script) expand(text string) string { return strings.ReplaceAll(text, "$", s.prefix) }

func (c *client) call(r request) *transport.Command {
	command := &transport.Command{Code: r.code, Body: []byte(r.body)}
	if strings.HasPrefix(r.body, "{") {
		command.Body = []byte(c.s.expand(r.body))
	}
	for name, value := range r.fields {
		command.Fields.Add(name, c.s.expand(value))
	}
	ctx, cancel := context.WithTimeout(c.s.t.Context(), harness.Patience)
	defer cancel()
	response, err := c.conn.Call(ctx, command)
	require.NoError(c.s.t, err, "request %d to %s", r.code, c.s.server.name)
	return response
}

// ask is a row. A message that it stores can be read when it returns.
func (c *client) ask(name string, r request) *row {
	response := c.call(r)
	if response.Code == protocol.Success && slices.Contains(storing, r.code) {
		c.s.noteStored(name, response)
		c.s.awaitDispatch()
	}
	return c.s.record(name, r.code, response)
}

// given makes requests that only prepare the next rows. They must succeed.
func (c *client) given(requests ...request) {
	for _, r := range requests {
		c.ask(fmt.Sprint("step ", len(c.s.rows)), r).only()
	}
}

// await is a row whose request is repeated until the answer has a line that matches, such as "code: 0".
func (c *client) await(name string, r request, line string) *row {
	return c.repeat(name, r, func(a answer) bool { return a.has(line) })
}

// awaitNo is await for an answer without such a line.
func (c *client) awaitNo(name string, r request, line string) *row {
	return c.repeat(name, r, func(a answer) bool { return !a.has(line) })
}

func (c *client) repeat(name string, r request, done func(answer) bool) *row {
	var response *transport.Command
	harness.Eventually(c.s.t, fmt.Sprintf("%s's answer in the row %q", c.s.server.name, name), func() error {
		response = c.call(r)
		if answer := c.s.read(r.code, response); !done(answer) {
			return fmt.Errorf("%q %v", response.Remark, answer)
		}
		return nil
	})
	return c.s.record(name, r.code, response)
}

// pushed is a row for the next request with that code that the server makes of this client.
func (c *client) pushed(name string, code int) *row {
	for timeout := time.After(harness.Patience); ; {
		select {
		case push := <-c.pushes:
			if push.Code == code {
				return c.s.record(name, code, push).is(code)
			}
		case <-timeout:
			c.s.t.Fatalf("%s: %s made no request %d", name, c.s.server.name, code)
		}
	}
}

// record is called by the methods that the table calls.
func (s *script) record(name string, request int, response *transport.Command) *row {
	r := &row{name: name, request: request, Command: response, answer: s.read(request, response)}
	for depth := 2; !strings.HasPrefix(r.place, "rows_"); depth++ {
		_, file, line, ok := runtime.Caller(depth)
		require.True(s.t, ok, "a row outside rows_*_test.go")
		r.place = fmt.Sprint(filepath.Base(file), ":", line)
	}
	s.rows = append(s.rows, r)
	return r
}

// storing are the requests that write a message.
var storing = []int{
	protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendMessageBack, protocol.EndTransaction, protocol.RecallMessage,
}

// awaitDispatch waits for queues and indexes, which both servers write after they have answered.
func (s *script) awaitDispatch() {
	harness.Eventually(s.t, s.server.name+" to dispatch", func() error {
		if info := s.call(req(protocol.GetRuntimeInfo)); !strings.Contains(string(info.Body), `"dispatchBehindBytes":"0"`) {
			return fmt.Errorf("%d %s %s", info.Code, info.Remark, info.Body)
		}
		return nil
	})
}
