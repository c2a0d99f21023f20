package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// printSpace says who keeps each group's CommitLog from shrinking, and what was removed for lack of room.
func printSpace(w io.Writer, status cluster.Status) error {
	rows := [][]any{{"GROUP", "TOPIC", "HOLDS", "MESSAGES", "OLDEST", "BECAUSE"}}
	for _, group := range status.Groups {
		for _, h := range cmp.Or(group.Space, &nodeinfo.Space{}).Holders {
			oldest := "-"
			if !h.Oldest.IsZero() {
				oldest = humanize.Time(h.Oldest)
			}
			rows = append(rows, []any{group.Name, cmp.Or(h.Topic, "-"), humanize.IBytes(uint64(h.Bytes)), h.Messages, oldest, reasonOf(h)})
		}
		for _, r := range group.Replicas {
			if r.Dropped != nil {
				_, _ = fmt.Fprintf(w, "\n%s: %s has removed %s for lack of disk space, last %s\n", printable(group.Name), printable(r.Node),
					english.Plural(int(r.Dropped.Messages), "unread message", ""), humanize.Time(r.Dropped.Last))
			}
		}
	}
	if len(rows) == 1 {
		return nil
	}
	_, _ = fmt.Fprintln(w) // a failure to write shows in the table too
	return printTable(w, rows)
}

func reasonOf(h nodeinfo.Holder) string {
	reason := "unread"
	switch {
	case h.Topic == "":
		return "delayed or undecided"
	case !h.Unread:
		return "retention " + h.Retention
	case h.ConsumerGroup != "":
		reason += " by " + h.ConsumerGroup
	}
	if h.Overdue {
		reason += ", overdue"
	}
	return reason
}
