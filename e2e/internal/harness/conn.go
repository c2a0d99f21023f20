package harness

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Fields are a request's named fields. Values are sent as fmt.Sprint writes them.
type Fields map[string]any

// Request builds a Remoting request.
func Request(code int, fields Fields, body []byte) *transport.Command {
	request := &transport.Command{Code: code, Body: body}
	for key, value := range fields {
		request.Fields.Add(key, fmt.Sprint(value))
	}
	return request
}

// Conn is a raw Remoting connection, for what no stock client would send, or
// would send to that node.
type Conn struct {
	*transport.Conn
	t testing.TB
}

// Dial opens a connection that is closed when the test ends.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	conn, err := dial(t, addr)
	require.NoError(t, err)
	return conn
}

func dial(t testing.TB, addr string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := transport.Dial(ctx, addr, transport.DialOptions{OnRequest: (*transport.Request).Drop})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return &Conn{conn, t}, nil
}

// NameServer returns the test's connection to the node's name server.
func (n *Node) NameServer() *Conn {
	n.t.Helper()
	conn, err := n.conn(n.NameServerAddr())
	require.NoError(n.t, err)
	return conn
}

// Broker returns the test's connection to a group on this node, whichever node leads it.
func (n *Node) Broker(group int) *Conn {
	n.t.Helper()
	conn, err := n.conn(n.BrokerAddr(group))
	require.NoError(n.t, err)
	return conn
}

// conn reuses the connection to addr for as long as it stays open.
func (n *Node) conn(addr string) (*Conn, error) {
	if conn := n.conns[addr]; conn != nil {
		select {
		case <-conn.Done():
		default:
			return conn, nil
		}
	}
	conn, err := dial(n.t, addr)
	n.conns[addr] = conn
	return conn, err
}

// Try makes a request, on any goroutine. The error is the connection's, never the response's.
func (c *Conn) Try(request *transport.Command) (*transport.Command, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return c.Call(ctx, request)
}

// Ask makes a request and returns its response, whatever the code.
func (c *Conn) Ask(request *transport.Command) *transport.Command {
	c.t.Helper()
	response, err := c.Try(request)
	require.NoError(c.t, err, "request %d to %v", request.Code, c.RemoteAddr())
	return response
}

// Do makes a request and requires success.
func (c *Conn) Do(request *transport.Command) *transport.Command {
	c.t.Helper()
	response := c.Ask(request)
	require.Equal(c.t, protocol.Success, response.Code, "request %d to %v: %s", request.Code, c.RemoteAddr(), response.Remark)
	return response
}
