// Package broker serves RocketMQ's clients on one node: the name server, and a broker port for each
// group. Each request's file decodes it, asks internal/core for what it means, and encodes the answer.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/configure"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/metrics"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/network"
	"github.com/raftmq/raftmq/transport"
)

// features add their requests, send rules and duties to a new Broker. Send rules run in this order.
var features = []func(*Broker){
	serveSettings,
	serveRoutes,
	serveKeyValues,
	serveTopics,
	serveConsumerGroups,
	serveGroupQueries,
	serveSends,
	servePulls,
	serveOffsets,
	serveMembers,
	serveLookups,
	serveLocks,
	serveAssignments,
	servePops,
	serveResets,
	serveConsumerStatus,
	serveConsumeStats,
	serveRetries,
	serveTransactions,
	serveTimers,
	serveReplies,
	serveRetention,
	serveRuntimeInfo,
	serveInquiries,
	serveUsers,
	serveAPI,
}

// Broker is one node's service to clients.
type Broker struct {
	config   Config
	core     *core.Core
	server   *transport.Server
	access   *access.Control
	settings *configure.Service
	stats    *stats.Service
	resets   *reset.Service
	api      *admin.API
	resolver resolver

	nameServerRequests, brokerRequests requestTable
	unsupported                        *handler
	countIn, countOut                  func(messages, bytes int)
	lastDenial                         atomic.Int64 // when one was logged, in Unix ns

	sessions       sync.Map     // *transport.Conn to *session
	brokerSessions atomic.Int64 // those on a group's port
	parked         atomic.Int64 // unanswered requests that the transport no longer waits for
	// While either is set it is this node that ends connections, so their clients keep their registrations.
	cutOff, stopping atomic.Bool
}

// Start opens the client ports and returns when every group can serve.
func Start(ctx context.Context, node *cluster.Node, config Config) (*Broker, error) {
	config.Metrics = cmp.Or(config.Metrics, prometheus.NewRegistry())
	config.Network = cmp.Or[network.Network](config.Network, network.TCP{})
	counts := metrics.NewRequests(config.Metrics)
	b := &Broker{
		config:             config,
		core:               core.New(node, config.Logger),
		server:             transport.NewServer(transport.Options{Logger: config.Logger}),
		nameServerRequests: requestTable{map[int16]*handler{}, counts},
		brokerRequests:     requestTable{map[int16]*handler{}, counts},
		unsupported:        unsupportedHandler(counts),
		countIn:            counts.Traffic("in"),
		countOut:           counts.Traffic("out"),
	}
	b.access = &access.Control{Core: b.core, Enforced: func() bool { return b.core.Settings().ACL }, Secret: config.Secret}
	b.stats = stats.New(b.core)
	for _, feature := range features {
		feature(b)
	}
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(err, b.Shutdown(context.WithoutCancel(ctx)))
	}
	return b, nil
}

func (b *Broker) start(ctx context.Context) error {
	if err := b.checkDeclaredTopics(); err != nil {
		return err
	}
	// Groups open side by side, now or when the cluster gains them. Only the first ones can fail Start.
	initial := len(b.core.Node.Groups())
	opened := make(chan error, initial)
	b.core.OnGroup(func(g *core.Group) {
		b.core.Go(func(ctx context.Context) {
			if err := b.openGroup(ctx, g); g.Index() < initial {
				opened <- err
			} else if err != nil && ctx.Err() == nil {
				b.config.Logger.Error("this node cannot serve a new group", "group", g.Name(), "error", err)
			}
		})
	})
	b.core.Start()
	for range initial {
		select {
		case err := <-opened:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	b.stats.Start(ctx)
	b.config.Metrics.MustRegister(metrics.State{Core: b.core, Connections: b.brokerSessions.Load})
	b.core.Go(b.expelWhileCutOff)
	b.core.Node.OnDrain(b.awaitClientsGone)
	return b.listenAsNameServer()
}

// openGroup waits until the local replica is up to date, then takes the group's clients.
func (b *Broker) openGroup(ctx context.Context, g *core.Group) error {
	for attempt := 0; ; attempt++ {
		err := b.prepareGroup(ctx, g)
		if err == nil {
			return b.listenAsBroker(g)
		}
		if core.KindOf(err) != core.Unavailable {
			return fmt.Errorf("group %s: %w", g.Name(), err)
		}
		if attempt%12 == 1 {
			b.config.Logger.Info("waiting for a majority of the group's nodes, or for this replica to catch up", "group", g.Name())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (b *Broker) prepareGroup(ctx context.Context, g *core.Group) error {
	// The first group has the users, of whom an old replica may know a wrong password.
	if err := cmp.Or(g.Refresh(ctx), b.core.First().Refresh(ctx)); err != nil {
		return err
	}
	if err := b.awaitSettings(ctx); err != nil {
		return err
	}
	return b.createDeclaredTopics(g)
}

// Shutdown answers held requests with an error, finishes those in flight and closes the ports.
func (b *Broker) Shutdown(ctx context.Context) error {
	b.stopping.Store(true)
	b.core.Close()
	for b.parked.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return b.server.Shutdown(ctx)
}
