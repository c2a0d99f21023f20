package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// newMetrics returns a registry for the broker to add to, and what the cluster reports its syncs to.
func newMetrics() (registry *prometheus.Registry, onSync func(group string, took time.Duration)) {
	syncs := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "raftmq_fsync_seconds", Help: "Time to write and sync a batch of the Raft log.", Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
	}, []string{"group"})
	registry = prometheus.NewRegistry()
	registry.MustRegister(syncs, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry, func(group string, took time.Duration) { syncs.WithLabelValues(group).Observe(took.Seconds()) }
}
