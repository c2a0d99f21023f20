package main

import "time"

const peakInFlight = 512

// A workload sends, unless it reads.
type workload struct {
	name     string
	inFlight int
	// rate, unless 0, is that of the sends, which are then timed until a consumer has them.
	rate int
	read bool
	// pop, unless 0, is how many messages a read takes at a time. It then acknowledges each.
	pop int
	// follower has the sends, or at a rate the pulls, go to a node that does not lead.
	follower bool
	overGRPC bool
	// java has the stock Java client send and consume.
	java bool
	// fresh runs once on each cluster, before anything else.
	fresh bool

	duration time.Duration
}

// plainSends reports whether every system can run the workload.
func (w workload) plainSends() bool {
	return w.rate == 0 && !w.read && !w.follower && !w.overGRPC && !w.java
}

// leadIn is the load that precedes the measurement.
func (w workload) leadIn() time.Duration {
	if w.fresh {
		return 0
	}
	return leadIn
}

var workloads = []workload{
	{name: "sends on a fresh cluster, 512 in flight", inFlight: peakInFlight, fresh: true},
	{name: "sends, 512 in flight", inFlight: peakInFlight},
	{name: "sends through a follower, 512 in flight", inFlight: peakInFlight, follower: true},
	{name: "sends, 64 in flight", inFlight: 64},
	{name: "sends, 8 in flight", inFlight: 8},
	{name: "sends, 1 in flight", inFlight: 1},
	{name: "send to consumer at 6,500 a second", inFlight: peakInFlight, rate: 6500},
	{name: "send to consumer at 20,000 a second", inFlight: peakInFlight, rate: 20_000},
	{name: "send to a follower's consumer at 6,500 a second", inFlight: peakInFlight, rate: 6500, follower: true},
	{name: "catch-up reads, 32 a pull", read: true},
	{name: "pop and acknowledge, 32 a pop", inFlight: peakInFlight, read: true, pop: 32},
	{name: "pop and acknowledge, 1 a pop", inFlight: 64, read: true, pop: 1},
	{name: "pop and acknowledge, 32 a pop, a consumer for each queue", inFlight: 32, read: true, pop: 32},
	{name: "the Java client, 64 senders and a push consumer", inFlight: 64, java: true},
	{name: "gRPC sends, 512 in flight", inFlight: peakInFlight, overGRPC: true},
	{name: "gRPC sends, 64 in flight", inFlight: 64, overGRPC: true},
	{name: "gRPC sends, 1 in flight", inFlight: 1, overGRPC: true},
	{name: "gRPC receives with acknowledgement", read: true, overGRPC: true},
}
