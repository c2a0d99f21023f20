package cluster

import (
	"cmp"
	"sync"
	"time"
)

// steadyTime is how long a node must work before its outage is over, so that one which keeps crashing is not forgiven each time.
const steadyTime = time.Minute

// outages remembers for how long each node has been out of order. The zero value is ready for use.
type outages struct {
	mu     sync.Mutex
	byNode map[string]outage
}

type outage struct{ began, lastSeen time.Time }

// note records that a node is out of order now, and returns for how long it has been. A gap in that does not count
// unless it lasts for steady. since, unless zero, is an earlier start of which the caller knows.
func (o *outages) note(node string, now, since time.Time, steady time.Duration) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byNode == nil {
		o.byNode = map[string]outage{}
	}
	began := cmp.Or(since, now)
	if known := o.byNode[node]; now.Sub(known.lastSeen) < steady && known.began.Before(began) {
		began = known.began
	}
	o.byNode[node] = outage{began, now}
	return now.Sub(began)
}
