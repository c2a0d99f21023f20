package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
)

// State collects, at each scrape, from this node's replicas.
type State struct {
	Core        *core.Core
	Connections func() int64
}

// Describe implements prometheus.Collector. It names nothing, since series come and go.
func (State) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s State) Collect(metrics chan<- prometheus.Metric) {
	out := output(metrics)
	out.add("raftmq_client_connections", "Open connections to this node's broker ports, and clients on its gRPC port.", s.Connections())
	out.add("raftmq_held_requests", "Pulls, pops and receives that wait for a message.", int64(s.Core.HeldRequests()))
	out.add("raftmq_awaiting_memory", "Requests and duties that wait to be admitted to memory.", int64(s.Core.AwaitingAdmission()))
	out.add("raftmq_sends_refused_for_disk", "1 while sends are refused because no majority of the nodes has room.", one(s.Core.Capacity.CheckSpace() != nil))
	out.add("raftmq_settings_dissents", "Flags of this node that the cluster does not follow.", int64(len(s.Core.Health.Dissents())))
	out.add("raftmq_node_impaired", "1 while this node should not lead; /readyz says why.", one(s.Core.Health.Impairment() != nil))
	if s.Core.Disk.Stuck() {
		return // the rest would wait for the disk
	}
	if free, size, err := s.Core.Disk.Usage(); err == nil {
		out.add("raftmq_disk_free_bytes", "Free space on the disk of the data directory.", free)
		out.add("raftmq_disk_size_bytes", "Size of that disk.", size)
		out.add("raftmq_disk_reserve_bytes", "Free space below which this node takes no more messages.", s.Core.Disk.Reserve())
	}
	for _, peer := range s.Core.Members.Peers() {
		out.add("raftmq_member_up", "1 if gossip has word of a member.", one(peer.Alive), "member", peer.Name)
		out.add("raftmq_member_disk_full", "1 while a member's disk is below its reserve.", one(peer.Full), "member", peer.Name)
	}
	for _, g := range s.Core.Groups() {
		out.addGroup(g)
	}
	out.addTenants(s.Core)
	if !stats.Stale(s.Core) { // or its old figures would outweigh the other nodes' true ones
		out.addUsers(s.Core)
	}
}

type output chan<- prometheus.Metric

// add takes labels as names and values in turn. A name that ends in _total is a counter's.
func (o output) add(name, help string, value int64, labels ...string) {
	kind, fixed := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	for pair := range slices.Chunk(labels, 2) {
		fixed[pair[0]] = pair[1]
	}
	o <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, fixed), kind, float64(value))
}

func one(condition bool) int64 { return map[bool]int64{true: 1}[condition] }

func (o output) addGroup(g *core.Group) {
	add := func(name, help string, value int64, labels ...string) {
		o.add(name, help, value, append(labels, "group", g.Name())...)
	}
	_, led := g.Leader()
	vitals, f := g.Stats(), g.Tables()
	add("raftmq_group_has_leader", "1 if this node knows a leader of the group.", one(led))
	add("raftmq_group_is_leader", "1 if this node leads the group.", one(g.IsLeader()))
	add("raftmq_group_failed", "1 if this node's replica has stopped.", one(vitals.Failed))
	add("raftmq_elections_total", "The group's Raft term, which each election raises.", int64(vitals.Term))
	for follower, entries := range vitals.Behind {
		add("raftmq_replication_lag_entries", "Raft entries that a follower lacks, as its leader sees it.", int64(entries), "follower", follower)
	}
	dispatched := f.Messages().Dispatched()
	add("raftmq_dispatch_lag_bytes", "Distance from confirmOffset back to the dispatcher.", int64(max(0, f.ConfirmOffset()-dispatched)))
	add("raftmq_confirm_offset_bytes", "End of the group's CommitLog.", int64(f.ConfirmOffset()))
	add("raftmq_commitlog_bytes", "What retention has left of it.", int64(f.ConfirmOffset()-f.Messages().MinOffset()))
	health := f.Messages().Health()
	add("raftmq_scrub_bytes_total", "Bytes of this replica's files that the scrub has checked.", health.ScrubbedBytes)
	add("raftmq_scrub_passes_total", "Times that it has checked them all.", health.ScrubPasses)
	add("raftmq_damage_found_total", "Damage found in this replica's records, queues and key index.", health.Found)
	add("raftmq_damaged_bytes", "CommitLog that awaits a sound copy from a peer.", health.DamagedBytes)
	add("raftmq_timers_pending", "Delayed messages that have yet to be delivered.", int64(f.TimerCount()))
	add("raftmq_transactions_pending", "Transactions without a verdict.", int64(f.HalfCount()))
}

// addTenants names those that are near a limit in a group, or have met one.
func (o output) addTenants(c *core.Core) {
	for _, g := range c.Groups() {
		for _, h := range g.Tables().HighUsage() {
			o.add("raftmq_tenant_usage_percent", "How much of its limit a tenant holds, from 10 up.", int64(h.Held*100/h.Limit),
				"group", g.Name(), "resource", h.Resource.String(), "tenant", h.Tenant)
		}
	}
	for key, times := range c.LimitedTenants() {
		o.add("raftmq_tenant_limited_total", "Requests that got less than they asked for, because their tenant was at its limit.", times,
			"group", key.Group, "resource", key.Resource, "tenant", key.Tenant)
	}
}
