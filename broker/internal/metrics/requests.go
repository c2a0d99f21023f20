// Package metrics is what a node tells Prometheus. docs/monitoring.md lists it.
package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Requests counts what clients ask of this node.
type Requests struct {
	answered, refused, messages, bytes *prometheus.CounterVec
	seconds                            *prometheus.HistogramVec
}

// NewRequests registers the metrics of requests.
func NewRequests(registry prometheus.Registerer) *Requests {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Requests{
		answered: counter("raftmq_requests_total", "Requests that this node has finished.", "request"),
		refused:  counter("raftmq_refusals_total", "Requests that were refused or failed, by response code.", "request", "code"),
		messages: counter("raftmq_client_messages_total", "Messages that clients sent to this node (in) or got from it (out).", "direction"),
		bytes:    counter("raftmq_client_bytes_total", "Bytes of those messages.", "direction"),
		seconds: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "raftmq_request_seconds", Help: "Time from a request's arrival to its answer, held ones aside.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15),
		}, []string{"request"}),
	}
}

// Kind returns the metrics of one kind of request, which appear at its first use.
func (r *Requests) Kind(name string) *Kind {
	return &Kind{
		answered: sync.OnceValue(func() prometheus.Counter { return r.answered.WithLabelValues(name) }),
		seconds:  sync.OnceValue(func() prometheus.Observer { return r.seconds.WithLabelValues(name) }),
		refused:  r.refused.MustCurryWith(prometheus.Labels{"request": name}),
	}
}

// Kind counts one kind of request.
type Kind struct {
	answered func() prometheus.Counter
	seconds  func() prometheus.Observer
	refused  *prometheus.CounterVec
}

// Finished counts a request, and times it unless it was held.
func (k *Kind) Finished(arrived time.Time, held bool) {
	if k.answered().Inc(); !held {
		k.seconds().Observe(time.Since(arrived).Seconds())
	}
}

// Refused counts a refusal.
func (k *Kind) Refused(code int) { k.refused.WithLabelValues(strconv.Itoa(code)).Inc() }

// Traffic returns a function that counts messages in a direction.
func (r *Requests) Traffic(direction string) func(messages, bytes int) {
	messageCount, byteCount := r.messages.WithLabelValues(direction), r.bytes.WithLabelValues(direction)
	return func(messages, bytes int) {
		messageCount.Add(float64(messages))
		byteCount.Add(float64(bytes))
	}
}
