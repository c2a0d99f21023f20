package history

import "fmt"

// Kind is a kind of request.
type Kind string

// The kinds that must succeed again after a fault, and the rest.
const (
	Sending       Kind = "send"
	Deciding      Kind = "commit or rollback"
	Pulling       Kind = "pull"
	Committing    Kind = "offset commit"
	ReadingOffset Kind = "offset read"
	Locking       Kind = "lock request"
	Popping       Kind = "pop"
	Acknowledging Kind = "acknowledgement of a pop"
	SendingBack   Kind = "send-back"
	Other         Kind = ""
)

// Recovery requires one kind of request to succeed under a broker name, within a Limit that starts when all faults are healed.
type Recovery struct {
	Limit  Span
	Kind   Kind
	Broker string
	// Call is the first success since then, or else the latest failure. It has no outcome if there was neither.
	Call
}

func (r *Report) judgeProgress(recoveries []Recovery) {
	for _, c := range recoveries {
		missing := fmt.Sprintf("no %s succeeded on %s from %v", c.Kind, c.Broker, c.Limit)
		if c.Outcome == "" {
			r.Violate(NoProgress, missing, "none was answered or timed out, so it may wait for another kind")
		} else if c.Outcome != OK || c.End > c.Limit.End {
			r.Violate(NoProgress, missing, c.Call)
		}
	}
}
