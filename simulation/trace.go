package simulation

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"
)

func newTrace(to io.Writer, level slog.Level) *slog.Logger {
	began := time.Now()
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
			return slog.String("t", fmt.Sprintf("%.4f", a.Value.Time().Sub(began).Seconds()))
		}
		return a
	}}))
}

// expectedErrors begin the lines that a wrong clock or a full disk explains. No bit flips here, so a node
// that finds damage has lost what it had synced, and its repair from a peer would hide that.
var expectedErrors = []string{
	"this node does not go by its own clock",
	"the disk is nearly full",
	"the disks are nearly full",
	"cannot dispatch messages to their queues",
	"the group has stopped on this node", // judgeExit hears why
}

// abandonedSegments are the errors of a node that has unlinked expired segments to make room on a full
// disk, and has started again before it could write a checkpoint that does without them.
var abandonedSegments = []string{"found damage in the CommitLog", "cannot repair the CommitLog yet"}

// nodeLog is a process's part of the trace. It judges the errors, and falls silent once the process is killed.
type nodeLog struct {
	slog.Handler
	node    *node
	process *process
}

func (h nodeLog) Enabled(ctx context.Context, level slog.Level) bool {
	return !h.process.killed.Load() && h.Handler.Enabled(ctx, level)
}

func (h nodeLog) Handle(ctx context.Context, line slog.Record) error {
	if line.Level >= slog.LevelError && !h.node.mayLog(line.Message) {
		h.node.world.violate(Complained, fmt.Errorf("%s: %s", h.node.name, line.Message))
	}
	return h.Handler.Handle(ctx, line)
}

func (h nodeLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return nodeLog{h.Handler.WithAttrs(attrs), h.node, h.process}
}

func (n *node) mayLog(message string) bool {
	begins := func(start string) bool { return strings.HasPrefix(message, start) }
	mayHaveAbandoned := n.world.shape.RetentionBytes > 0 && n.wasFull.Load()
	return slices.ContainsFunc(expectedErrors, begins) || mayHaveAbandoned && slices.ContainsFunc(abandonedSegments, begins)
}
