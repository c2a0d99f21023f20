// Package service is the one set of services that all of a node's front ends share.
package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/configure"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/metrics"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/broker/internal/reply"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/retention"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/settings"
)

// Config is the part of broker.Config that concerns no single protocol.
type Config struct {
	Listeners []route.Listener
	settings.Values
	Given   []string
	Topics  []Topic
	Secret  string
	Metrics *prometheus.Registry
	// AskFlags learns the flags of the level 1 member at a group's address, given this node's own.
	AskFlags func(ctx context.Context, address string, own settings.Texts) (member string, flags settings.Texts, err error)
}

// Set is one node's services.
type Set struct {
	Core         *core.Core
	Access       *access.Control
	Routes       *route.Table
	Settings     *configure.Service
	Stats        *stats.Service
	Requests     *metrics.Requests
	Pops         *pop.Service
	Resets       *reset.Service
	Transactions *transaction.Service
	Replies      *reply.Router

	config           Config
	frontEnds        []FrontEnd
	cutOff, stopping atomic.Bool
}

// New returns services that do nothing until Start. Their send and pull rules run in the order in which it adds them.
func New(c *core.Core, config Config) *Set {
	s := &Set{
		Core:     c,
		Access:   &access.Control{Core: c, Enforced: func() bool { return c.Settings().ACL }, Secret: config.Secret},
		Routes:   &route.Table{Core: c, Listeners: config.Listeners},
		Stats:    stats.New(c),
		Requests: metrics.NewRequests(config.Metrics),
		Pops:     &pop.Service{},
		config:   config,
	}
	defaults := settings.Defaults()
	if !config.RetentionSet {
		defaults.Retention = config.Retention
	}
	s.Settings = configure.Serve(c, configure.Config{
		Flags: config.Flags(config.Given), Defaults: defaults, Secured: config.Secret != "", AskOlder: s.askOlderMember,
		OnEnforce: func() {
			for _, f := range s.frontEnds {
				go f.CloseUnauthenticated()
			}
		},
	})
	s.Resets = reset.New(c)
	retry.Serve(c)
	c.AddPullRule(retry.SetAside)
	s.Transactions = transaction.Serve(c)
	timer.Serve(c)
	s.Replies = reply.New(c)
	retention.Serve(c, config.Metrics)
	return s
}

func (s *Set) askOlderMember(ctx context.Context, member string) (answered string, flags settings.Texts, err error) {
	address, err := s.Routes.MemberAddress(member)
	if err != nil {
		return "", nil, err
	}
	answered, flags, err = s.config.AskFlags(ctx, address, s.config.Flags(s.config.Given))
	if answered = cmp.Or(answered, member); err == nil && !slices.ContainsFunc(s.Core.Members.Peers(), func(p nodeinfo.Peer) bool { return p.Name == answered }) {
		err = fmt.Errorf("no member answers at %s", address)
	}
	return answered, flags, err
}
