package server

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/version"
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

func addNodeMetrics(registry *prometheus.Registry, node *cluster.Node) {
	registry.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "raftmq_build_info", Help: "1, labelled with this node's version and the highest feature level that it supports.",
			ConstLabels: prometheus.Labels{"version": version.String(), "level": strconv.Itoa(fsm.Level)},
		}, func() float64 { return 1 }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "raftmq_feature_level", Help: "The feature level in force in the cluster.",
		}, func() float64 { return float64(node.Roster().Level) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "raftmq_clock_skew_seconds", Help: "How far this node's clock is ahead of the cluster's time; 0 while they agree.",
		}, func() float64 { return node.Clock().Status().Skew.Seconds() }),
	)
}
