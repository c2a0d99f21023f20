package main

import "time"

const peakInFlight = 512

// A workload sends, unless it reads.
type workload struct {
	name     string
	inFlight int
	// delivery times messages from their send to a consumer, at a fixed rate.
	delivery bool
	read     bool
	// follower has the sends, or with delivery the pulls, go to a node that does not lead.
	follower bool
	overGRPC bool

	rate     int
	duration time.Duration
}

// plainSends reports whether every system can run the workload.
func (w workload) plainSends() bool { return !w.delivery && !w.read && !w.follower && !w.overGRPC }

var workloads = []workload{
	{name: "sends, 512 in flight", inFlight: peakInFlight},
	{name: "sends through a follower, 512 in flight", inFlight: peakInFlight, follower: true},
	{name: "sends, 64 in flight", inFlight: 64},
	{name: "sends, 8 in flight", inFlight: 8},
	{name: "sends, 1 in flight", inFlight: 1},
	{name: "send to consumer", inFlight: peakInFlight, delivery: true},
	{name: "send to a follower's consumer", inFlight: peakInFlight, delivery: true, follower: true},
	{name: "catch-up reads, 32 a pull", inFlight: 1, read: true},
	{name: "gRPC sends, 512 in flight", inFlight: peakInFlight, overGRPC: true},
	{name: "gRPC sends, 64 in flight", inFlight: 64, overGRPC: true},
	{name: "gRPC sends, 1 in flight", inFlight: 1, overGRPC: true},
	{name: "gRPC receives with acknowledgement", inFlight: 1, read: true, overGRPC: true},
}
