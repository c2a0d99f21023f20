package bench

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// precisionBits gives 128 buckets to each doubling, so a bucket is under 1% wide.
const precisionBits = 7

// histogram counts durations in constant memory. It is safe for concurrent use.
type histogram struct {
	buckets [(64 - precisionBits) << precisionBits]atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	n := uint64(max(d, 0))
	shift := max(bits.Len64(n)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(n>>shift)].Add(1)
}

// upperBound returns the longest duration that add puts in a bucket.
func upperBound(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(bucket-shift<<precisionBits+1)<<shift - 1
}

func (h *histogram) count() (total int64) {
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return total
}

// quantile never understates. It is zero for an empty histogram.
func (h *histogram) quantile(q float64) time.Duration {
	remaining := int64(math.Ceil(q * float64(h.count())))
	for i := range h.buckets {
		if remaining -= h.buckets[i].Load(); remaining <= 0 {
			return upperBound(i)
		}
	}
	return 0
}

func (h *histogram) summary() Latency {
	milliseconds := func(q float64) float64 { return float64(h.quantile(q).Microseconds()) / 1000 }
	return Latency{P50: milliseconds(0.5), P90: milliseconds(0.9), P99: milliseconds(0.99), P999: milliseconds(0.999), Max: milliseconds(1)}
}
