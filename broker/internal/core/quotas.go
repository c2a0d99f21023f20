package core

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/raftmq/raftmq/fsm"
)

const (
	// maxLimitedTenants bounds those that are counted for one log. The latest are kept.
	maxLimitedTenants = 100
	// quotaWarningPeriod is the least time between two log lines about one tenant and resource.
	quotaWarningPeriod = time.Minute
)

// LimitedTenant is a tenant that has met its quota of a resource in a group.
type LimitedTenant struct{ Group, Resource, Tenant string }

type quotaCount struct {
	times  int64
	warned time.Time
}

// quotaCounts has how often this node has seen each tenant meet a quota.
type quotaCounts struct {
	mu    sync.Mutex
	byLog map[string]*simplelru.LRU[LimitedTenant, quotaCount]
}

// NoteExcess counts and logs that a tenant got less than it asked for. Submit does so for a refusal.
func (p *proposer) NoteExcess(excess *fsm.Excess) {
	p.core.noteLimited(p.log.Name(), excess.Resource.String(), excess.Tenant, excess)
}

// NoteExcess is as for a Group.
func (b *Broker) NoteExcess(excess *fsm.Excess) {
	b.Core.noteLimited(b.name, excess.Resource.String(), excess.Tenant, excess)
}

func (c *Core) noteLimited(group, resource, tenant string, reason error) {
	if c.quotas.add(LimitedTenant{group, resource, tenant}) {
		c.Logger.Warn("a tenant is at its limit", "group", group, "resource", resource, "tenant", tenant, "reason", reason)
	}
}

// add reports whether a warning is due.
func (q *quotaCounts) add(who LimitedTenant) (warn bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	counts := q.byLog[who.Group]
	if counts == nil {
		counts, _ = simplelru.NewLRU[LimitedTenant, quotaCount](maxLimitedTenants, nil) // fails only for a size below 1
		q.byLog[who.Group] = counts
	}
	count, _ := counts.Get(who)
	count.times++
	if warn = time.Since(count.warned) >= quotaWarningPeriod; warn {
		count.warned = time.Now()
	}
	counts.Add(who, count)
	return warn
}

// LimitedTenants returns how often each tenant has met a quota.
func (c *Core) LimitedTenants() map[LimitedTenant]int64 {
	c.quotas.mu.Lock()
	defer c.quotas.mu.Unlock()
	times := map[LimitedTenant]int64{}
	for _, counts := range c.quotas.byLog {
		for _, who := range counts.Keys() {
			count, _ := counts.Peek(who)
			times[who] = count.times
		}
	}
	return times
}
