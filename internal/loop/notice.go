package loop

import (
	"context"
	"log/slog"
	"time"
)

const (
	noticeDelay  = 500 * time.Millisecond
	noticeRepeat = 30 * time.Second
)

// Notice logs a condition that a loop meets again and again: not if it passes at once, and seldom while it lasts.
type Notice struct {
	reason string
	due    time.Time
}

// Report says how things stand now. A nil reason means that the condition has passed.
func (c *Notice) Report(log *slog.Logger, level slog.Level, message string, reason error) {
	now := time.Now()
	if reason == nil {
		*c = Notice{}
		return
	}
	if text := reason.Error(); text != c.reason {
		if soon := now.Add(noticeDelay); c.due.IsZero() || soon.Before(c.due) {
			c.due = soon
		}
		c.reason = text
	}
	if now.After(c.due) {
		log.Log(context.Background(), level, message, "reason", c.reason)
		c.due = now.Add(noticeRepeat)
	}
}
