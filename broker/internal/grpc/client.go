package grpc

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	maxClients, maxConnectionClients = 50_000, 1000
	// silentTime is how long a client may make no call before another takes its place on a full connection.
	silentTime = 2 * time.Minute
)

// client is a producer or a consumer, as one connection shows it. It implements service.Client.
type client struct {
	conn              *connection
	session           *service.Session
	key               clientKey
	language, version string
	lastCall          atomic.Int64 // Unix seconds
	checks            atomic.Pointer[checkQueue]
	registered        atomic.Pointer[membership]
	// registering is held while the membership changes.
	registering iosync.Mutex
}

// clientKey keeps one user from taking over another's client, since anyone can claim any id.
type clientKey struct{ id, user string }

func (c *connection) newClient(key clientKey) *client {
	joined, where := &client{conn: c, key: key}, c.describe()
	where.AnyGroup = key.id != ""
	joined.session = c.server.services.Connect(joined, where)
	joined.registered.Store(&membership{})
	joined.touch()
	return joined
}

func (c *client) touch() { c.lastCall.Store(time.Now().Unix()) }

// client returns one that has called before, or nil.
func (c *connection) client(id, user string) *client {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.clients[clientKey{id, user}]
	if known != nil {
		known.touch()
	}
	return known
}

// join adds a client whose first call has ctx.
func (c *connection) join(ctx context.Context, id, user string) (*client, error) {
	key := clientKey{strings.Clone(id), strings.Clone(user)}
	c.dropSilentClients()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch known := c.clients[key]; {
	case known != nil:
		return known, nil
	case c.closed:
		return nil, core.Unavailable.Errorf("the connection has closed")
	case len(c.clients) >= maxConnectionClients:
		return nil, core.Busy.Errorf("a connection carries at most %d clients; open another", maxConnectionClients)
	case len(c.clients) > 0 && c.server.clientCount.Load() >= maxClients:
		return nil, core.Busy.Errorf("this node has %d clients, and takes more only on connections of their own", maxClients)
	case c.clients == nil:
		c.clients = map[clientKey]*client{}
	}
	joined := c.newClient(key)
	joined.language, joined.version = agentOf(ctx)
	c.clients[key] = joined
	c.server.clientCount.Add(1)
	return joined, nil
}

// dropSilentClients is for a proxy's connection, which outlives its clients.
func (c *connection) dropSilentClients() {
	var silent []*client
	c.mu.Lock()
	for _, known := range c.clients {
		if time.Since(time.Unix(known.lastCall.Load(), 0)) > silentTime {
			silent = append(silent, known)
		}
	}
	c.mu.Unlock()
	for _, gone := range silent {
		gone.leave()
	}
}

// leave ends a client whose connection stays open.
func (c *client) leave() {
	c.conn.mu.Lock()
	present := c.conn.clients[c.key] == c
	if present {
		delete(c.conn.clients, c.key)
	}
	c.conn.mu.Unlock()
	if present {
		c.end()
	}
}

func (c *client) end() {
	c.session.End()
	c.conn.server.clientCount.Add(-1)
}

func (c *client) Close() { c.conn.Close() }

// ConsumersChanged has nothing to tell, since every consumer reads every queue.
func (*client) ConsumersChanged(string) {}

var errRemotingOnly = errors.New("the client speaks gRPC, which has no such request")

func (*client) Ask(context.Context, json.RawMessage) ([]byte, error) { return nil, errRemotingOnly }
func (*client) PushReply(context.Context, *record.Message) error     { return errRemotingOnly }
func (*client) ResetOffsets(*reset.Notice) error                     { return errRemotingOnly }
