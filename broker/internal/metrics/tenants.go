package metrics

import "github.com/raftmq/raftmq/broker/internal/core"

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
