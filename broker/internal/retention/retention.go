// Package retention is the leader's duty to let old messages go. It decides, and the decision is a
// command, so that every replica drops the same messages.
package retention

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
)

const (
	tick = 400 * time.Millisecond
	// pauseFactor keeps work whose cost grows with the queues to a fiftieth of the time.
	pauseFactor = 50
)

// service is what the groups of one node share.
type service struct {
	core     *core.Core
	started  time.Time
	cleaners sync.Map // *core.Group to *cleaner
	disk     unlinkHistory
	offers   core.Gathering[store.LogOffset, []offer]

	overdueBytes *prometheus.GaugeVec
	lostMessages *prometheus.CounterVec
}

// Serve makes c apply the cluster's retention in the groups that it leads.
func Serve(c *core.Core, registry prometheus.Registerer) {
	metrics := promauto.With(registry)
	s := &service{
		core: c, started: c.Clock.Now(),
		overdueBytes: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "raftmq_overdue_bytes", Help: "On the leader, the CommitLog from the oldest message that is kept only because it is unread.",
		}, []string{"group"}),
		lostMessages: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "raftmq_unread_removed_messages_total", Help: "Unread messages that this node removed as leader, for lack of disk space or by a limit.",
		}, []string{"group", "cause"}),
	}
	s.offers = core.DefineGathering(c, "retention/offers", s.offersOf)
	c.OnGroup(func(g *core.Group) {
		cleaner := newCleaner(s, g)
		s.cleaners.Store(g, cleaner)
		g.SetRetention(cleaner)
		g.Every(tick, cleaner.run)
		g.Go(func(ctx context.Context) {
			<-ctx.Done()
			s.cleaners.Delete(g)
			s.overdueBytes.DeleteLabelValues(g.Name())
		})
	})
}
