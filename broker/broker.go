// Package broker starts a node's front ends, Remoting, gRPC and HTTP, on one shared set of services.
package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/grpc"
	"github.com/raftmq/raftmq/broker/internal/remoting"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/broker/internal/web"
	"github.com/raftmq/raftmq/broker/internal/wiring"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/settings"
)

type (
	// Config holds a node's broker settings.
	Config = service.Config
	// Topic declares a topic.
	Topic = service.Topic
	// Listener is one set of client ports, as they are bound and as clients reach them.
	Listener = route.Listener
	// Endpoint is a name server's port and the first group's, on one host.
	Endpoint = route.Endpoint
)

// Broker is one node's service to clients.
type Broker struct {
	services *service.Set
	remoting *remoting.Server
	grpc     *grpc.Server
	site     http.Handler
}

// Start opens the client ports and returns when every group can serve.
func Start(ctx context.Context, node *cluster.Node, config Config) (*Broker, error) {
	config.Metrics = cmp.Or(config.Metrics, prometheus.NewRegistry())
	services := service.New(wiring.NewCore(node, config.Logger), config, remoting.AskFlags)
	api := web.NewAPI(services)
	b := &Broker{services, remoting.New(services, config, api.Serve), grpc.New(services, config), web.NewSite(api, config)}
	// gRPC opens last, so that its default port yields to one that was chosen for something else.
	if err := services.Start(ctx, b.remoting, b.grpc); err != nil {
		return nil, errors.Join(err, b.Shutdown(context.WithoutCancel(ctx)))
	}
	return b, nil
}

// Handler returns the console, the API under /api/v1 and /metrics, behind access control.
func (b *Broker) Handler() http.Handler { return b.site }

// GRPCAddress returns where gRPC clients reach the node, or "" if they cannot.
func (b *Broker) GRPCAddress() string { return b.grpc.Address() }

// SetFlags replaces Config.Values and Config.Given while the node runs.
func (b *Broker) SetFlags(values settings.Values, given []string) {
	b.services.SetFlags(values, given)
}

// Shutdown answers held requests, finishes those in flight and closes the ports.
func (b *Broker) Shutdown(ctx context.Context) error {
	b.grpc.BeginShutdown(ctx)
	b.services.Close()
	return errors.Join(b.remoting.Shutdown(ctx), b.grpc.Shutdown(ctx))
}
