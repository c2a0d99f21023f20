package history

import (
	"slices"
)

// GRPC is what the gRPC clients did, on a topic of their own. Each producer sends one message group, tries each
// message once, and is not told the queue. One FIFO consumer group receives them.
type GRPC struct {
	Sends []Send
	// Deliveries of one answer are in its order.
	Deliveries []Delivery
	// ExpiredBelow is the highest first offset of the topic's queues at the end.
	ExpiredBelow int64
}

func (r *Report) judgeGRPC(h *History) {
	sends, deliveries := map[Message]Send{}, map[Message][]Delivery{}
	for _, s := range h.GRPC.Sends {
		sends[s.Message] = s
	}
	latest := map[int]Delivery{} // by producer
	for _, d := range h.GRPC.Deliveries {
		switch s, sent := sends[d.Message]; {
		case !d.Intact || !sent || !s.MayHaveActed():
			r.Violate(Phantom, d, "no gRPC producer sent it")
		case s.Outcome == OK && s.Offset != d.Offset, len(deliveries[d.Message]) > 0 && deliveries[d.Message][0].Offset != d.Offset:
			r.Violate(Duplicate, s, d)
		}
		if before := latest[d.Message.Producer]; before.Call == d.Call && before.Offset > d.Offset {
			r.Violate(Reordered, before, d)
		}
		deliveries[d.Message], latest[d.Message.Producer] = append(deliveries[d.Message], d), d
	}
	for _, own := range groupBy(h.GRPC.Deliveries, func(d Delivery) Message { return d.Message }) {
		r.judgeRedeliveries(own, h.ClockSlack, true)
	}
	previous := map[int]Send{}
	for _, s := range h.GRPC.Sends {
		if s.Outcome != OK || s.Offset < h.GRPC.ExpiredBelow {
			continue
		}
		r.ReceivedOverGRPC += min(len(deliveries[s.Message]), 1)
		if !slices.ContainsFunc(deliveries[s.Message], func(d Delivery) bool { return d.Ack.MayHaveActed() }) {
			r.Violate(NotPopped, s, "no gRPC consumer acknowledged it")
		}
		if before, known := previous[s.Message.Producer]; known {
			r.judgeTurn(before, s, deliveries)
		}
		previous[s.Message.Producer] = s
	}
	if len(h.GRPC.Sends) > 0 && !slices.ContainsFunc(h.GRPC.Sends, func(s Send) bool { return s.Outcome == OK }) {
		r.Violate(Idle, "no send over gRPC was acknowledged", h.GRPC.Sends[0])
	}
}

// judgeTurn requires each delivery of a message to come with the one before it in its message group, or after that was acknowledged.
func (r *Report) judgeTurn(before, s Send, deliveries map[Message][]Delivery) {
	if s.Offset <= before.Offset {
		r.Violate(Reordered, before, s)
	}
	for _, d := range deliveries[s.Message] {
		if !slices.ContainsFunc(deliveries[before.Message], func(earlier Delivery) bool {
			return earlier.Call == d.Call || earlier.Ack.MayHaveActed() && earlier.Ack.Start <= d.End
		}) {
			r.Violate(Reordered, d, before, "which was not acknowledged by then")
		}
	}
}
