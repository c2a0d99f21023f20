// Package chaos runs a check against a cluster of its own, on loopback, while it does a seeded
// schedule of faults to it. The faults come from outside: signals, proxies and the nodes' files.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/raftmq/raftmq/internal/check"
	"github.com/raftmq/raftmq/internal/check/history"
	"github.com/raftmq/raftmq/internal/client"
)

// The rules that a run adds to those of its check.
const (
	Crashed  history.Rule = "a node panicked, or ended by itself"
	Hung     history.Rule = "the cluster did not recover"
	Diverged history.Rule = "the replicas differ, or stay damaged"
)

const (
	// patience bounds each wait for the cluster. On an idle machine they take a few seconds at most.
	patience = 2 * time.Minute
	// clientTimeout is that of the stock clients' sends.
	clientTimeout = 3 * time.Second
	rate          = 400
)

// Options describe a run.
type Options struct {
	// Binary is the raftmq that the nodes run.
	Binary   string
	Seed     uint64
	Duration time.Duration
	Nodes    int
	// Faults are names from FaultNames.
	Faults []string
	// OnFault hears of each fault when it is over.
	OnFault func(fault history.Event, progress check.Progress)
}

// Result is the outcome of a run.
type Result struct {
	Seed  uint64 `json:"seed"`
	Nodes int    `json:"nodes"`
	// Kept is the folder with the nodes' logs and data, if there is a violation.
	Kept string `json:"kept,omitempty"`
	*history.Report
}

// Run leaves no process behind, and no file unless it finds a violation or cannot start the nodes.
func Run(ctx context.Context, o Options) (Result, error) {
	if !canPause {
		return Result{}, errors.New("it needs Unix signals; run it on Linux or macOS")
	}
	dir, err := os.MkdirTemp("", fmt.Sprintf("raftmq-chaos-%d-", o.Seed))
	if err != nil {
		return Result{}, err
	}
	result := Result{Seed: o.Seed, Nodes: o.Nodes}
	result.Report, err = runIn(ctx, dir, o)
	switch {
	case ctx.Err() != nil:
		return Result{}, errors.Join(errors.New("interrupted"), os.RemoveAll(dir))
	case err != nil:
		return Result{}, fmt.Errorf("%w; the nodes' logs are in %s", err, dir)
	case len(result.Violations) > 0:
		result.Kept = dir
		return result, nil
	}
	return result, os.RemoveAll(dir)
}

func runIn(ctx context.Context, dir string, o Options) (*history.Report, error) {
	c, err := newTestbed(dir, o.Binary, o.Nodes)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.found(ctx, o.Nodes); err != nil {
		return nil, err
	}
	load, err := check.Start(ctx, check.Options{
		Client: client.Options{NameServers: c.nameServers(), Timeout: clientTimeout},
		Rate:   rate, AnyNode: true, Expiring: true, Replicas: o.Nodes, Settle: patience / 4,
	})
	if err != nil {
		return nil, err
	}
	hung := c.follow(ctx, o, load)
	if hung == nil {
		hung = c.awaitHealthy(ctx)
	}
	var diverged error
	if hung == nil {
		diverged = c.verify(ctx) // which also sets off the repair of flipped bits, ahead of the final reading
	}
	if ctx.Err() != nil {
		load.Abandon()
		return nil, ctx.Err()
	}
	report := history.Judge(load.Finish(ctx))
	if hung == nil && diverged == nil {
		diverged = c.verify(ctx)
	}
	if hung != nil {
		report.Violate(Hung, hung)
		c.dumpStacks()
	}
	if diverged != nil {
		report.Violate(Diverged, diverged)
	}
	for _, crash := range c.crashes() {
		report.Violate(Crashed, crash)
	}
	return report, nil
}

// follow does the schedule's faults in turn until the time is up. Each is undone before the next.
func (c *testbed) follow(ctx context.Context, o Options, load *check.Run) error {
	for s := range schedule(o.Seed, o.Faults) {
		if err := sleep(ctx, s.calm); err != nil || load.Now() >= o.Duration {
			return err
		}
		if s.needsHealth {
			if err := c.awaitHealthy(ctx); err != nil {
				return fmt.Errorf("before %s: %w", s.name, err)
			}
		}
		if err := c.aim(ctx, &s); err != nil {
			return fmt.Errorf("before %s: %w", s.name, err)
		}
		began := load.Now()
		what, undo, err := s.inflict(ctx, c, s)
		if err == nil {
			err = errors.Join(sleep(ctx, s.hold), undo())
		}
		fault := load.NoteFault(what, began)
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		o.OnFault(fault, load.Progress())
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
