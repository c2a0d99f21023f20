package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// overGRPC has a message that two consumers got, and that both were told is acknowledged.
func overGRPC() *History {
	h, first, second := sound(), Message{9, 1}, Message{9, 2}
	h.GRPC.Sends = []Send{{Call: call(0, 1, OK), Message: first}, {Call: call(2, 3, OK), Message: second, Offset: 1}, {Call: call(4, 5, Unknown), Message: Message{9, 3}}}
	h.GRPC.Deliveries = []Delivery{
		{Call: call(1, 2, OK), Seen: Seen{0, first, true, 0}, Invisible: 5 * time.Millisecond, Ack: call(20, 21, OK)},
		{Call: call(10, 11, OK), Seen: Seen{0, first, true, 1}, Ack: call(12, 13, OK)},
		{Call: call(14, 15, OK), Seen: Seen{1, second, true, 0}, Ack: call(16, 17, OK)},
	}
	return h
}

func TestTheGRPCClientsAreJudged(t *testing.T) {
	require.Empty(t, Judge(overGRPC()).Violations)
	for rule, breach := range map[Rule]func(*GRPC){
		NotPopped:      func(g *GRPC) { g.Deliveries = g.Deliveries[:2] },
		Phantom:        func(g *GRPC) { g.Deliveries[2].Intact = false },
		Duplicate:      func(g *GRPC) { g.Deliveries[2].Offset = 2 },
		Reordered:      func(g *GRPC) { g.Deliveries[2].Call = call(3, 4, OK) },
		PoppedAfterAck: func(g *GRPC) { g.Deliveries[0].Ack = call(3, 4, OK) },
		PoppedEarly:    func(g *GRPC) { g.Deliveries[0].Invisible = time.Second },
		Idle:           func(g *GRPC) { g.Sends, g.Deliveries = g.Sends[2:], nil },
	} {
		h := overGRPC()
		breach(&h.GRPC)
		violations := Judge(h).Violations
		require.Len(t, violations, 1, rule)
		require.Equal(t, rule, violations[0].Rule)
	}
}
