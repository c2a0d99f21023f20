package history

import (
	"cmp"
	"fmt"
	"slices"
)

// SendBack is one attempt to have a message retried, which has had so many Retries before.
type SendBack struct {
	Call
	Message Message
	Retries int
}

func (s SendBack) String() string {
	return fmt.Sprintf("send-back of %v after %d retries: %v", s.Message, s.Retries, s.Call)
}

// Retry is a message in the retry topic, or in the dead-letter topic if it is Dead. Each stored copy is read once.
type Retry struct {
	Call
	Seen
	Dead bool
}

func (r Retry) String() string {
	topic := map[bool]string{true: "dead-letter", false: "retry"}[r.Dead]
	return fmt.Sprintf("retry %d of %v at offset %d of the %s topic: %v", r.Retries, r.Message, r.Offset, topic, r.Call)
}

// judgeRetries matches the nth retries of each message with the send-backs that asked for them.
func (r *Report) judgeRetries(h *History) {
	type nth struct {
		message Message
		retries int
	}
	asked, copies := map[nth][]SendBack{}, map[nth]int{}
	for _, s := range h.SendBacks {
		if key := (nth{s.Message, s.Retries + 1}); s.MayHaveActed() {
			asked[key] = append(asked[key], s)
		}
	}
	for _, retry := range h.Retries {
		key := nth{retry.Message, retry.Retries}
		switch copies[key]++; {
		case !retry.Intact:
			r.Violate(Corrupt, retry)
		case copies[key] > len(asked[key]):
			r.Violate(RetryUnasked, append(asEvidence(asked[key]), retry)...)
		case retry.Dead != (retry.Retries > len(h.RetryDelays)):
			r.Violate(RetryMisplaced, retry, fmt.Sprint("the limit is ", len(h.RetryDelays)))
		case !retry.Dead:
			first, delay := slices.MinFunc(asked[key], func(a, b SendBack) int { return cmp.Compare(a.Start, b.Start) }), h.RetryDelays[retry.Retries-1]
			if retry.End+h.ClockSlack < first.Start+delay {
				r.Violate(RetryEarly, first, fmt.Sprint("its delay was ", delay), retry)
			}
		}
	}
	for _, s := range h.SendBacks {
		if key := (nth{s.Message, s.Retries + 1}); s.Outcome == OK && !h.RetriesExpired {
			if copies[key]--; copies[key] < 0 {
				r.Violate(RetryLost, s, "no pull returned its retry")
			}
		}
	}
}
