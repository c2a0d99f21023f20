package fsm

import (
	"time"

	"github.com/raftmq/raftmq/internal/codec"
)

// RetryPolicy says how long a consumer group's retries wait: by a list, by a growing delay, or, for
// the zero value, by the cluster's delay levels.
type RetryPolicy struct {
	// Delays are those of the first retry and on; the last one repeats. They are shared: replace, never edit.
	Delays []time.Duration
	// Initial is the first retry's delay. Each further one is Multiplier times longer, up to Max.
	Initial, Max time.Duration
	Multiplier   int64
}

// Fields implements codec.Value.
func (p *RetryPolicy) Fields(c *codec.Coder) {
	codec.Slice(c, &p.Delays, codec.Int)
	codec.Int(c, &p.Initial)
	codec.Int(c, &p.Max)
	codec.Int(c, &p.Multiplier)
}

// IsExponential reports whether the delay grows by a factor.
func (p RetryPolicy) IsExponential() bool { return p.Initial != 0 || p.Max != 0 || p.Multiplier != 0 }

// IsDefault reports whether the delay levels decide.
func (p RetryPolicy) IsDefault() bool { return len(p.Delays) == 0 && !p.IsExponential() }
