package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that all replicas are intact and identical",
		Long: `Have every node read its CommitLogs, ConsumeQueues and state as of one Raft index,
and compare them, while the cluster goes on serving. It exits 5 if any part is
damaged, differs or could not be checked. A node repairs the damage that it finds.`,
		Example: `  raftmq verify --node 10.0.0.11 --secret-file cluster.secret
  raftmq verify --timeout 2h --json`,
		Args: arguments(0),
	}
	out := jsonFlag(cmd, "outcome")
	withAdmin(cmd, changeTimeout, func(ctx context.Context, admin *cluster.Admin, _ []string) error {
		outcome, err := admin.Verify(ctx)
		if err != nil {
			return err
		}
		return cmp.Or(out.show(outcome, describeVerification(outcome)...), verdictOf(outcome))
	})
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("the nodes had not read all their data in time; raise --timeout")
		}
		return err
	}
	return cmd
}

func describeVerification(outcome cluster.Verification) []table {
	groups := table{{"GROUP", "INDEX", "NODES", "SEGMENTS", "QUEUES", "TABLES", "RESULT"}}
	problems := table{{"GROUP", "NODE", "PROBLEM", "DETAIL"}}
	for _, g := range outcome.All() {
		result := "identical"
		if len(g.Problems) > 0 {
			result = fmt.Sprintf("problems: %d", len(g.Problems)+g.Omitted)
		}
		groups = append(groups, []any{g.Name, g.Index, cmp.Or(strings.Join(g.Nodes, ","), "-"), g.Segments, g.Queues, g.Tables, result})
		for _, p := range g.Problems {
			problems = append(problems, []any{g.Name, cmp.Or(p.Node, "-"), p.Kind, p.Detail})
		}
	}
	if outcome.Err() == nil {
		return []table{groups}
	}
	return []table{groups, problems}
}

// verdictOf says what to do about the worst kind of problem.
func verdictOf(outcome cluster.Verification) error {
	found := map[string]bool{}
	for _, g := range outcome.All() {
		for _, p := range g.Problems {
			found[p.Kind] = true
		}
	}
	switch {
	case found[cluster.ProblemDiffers]:
		return exitWith(exitUnhealthy, "replicas differ; stop the odd node, move its data directory away and start it again")
	case found[cluster.ProblemDamaged]:
		return exitWith(exitUnhealthy, "found damage, which a node repairs if it has a healthy peer; verify again to see that it has")
	case found[cluster.ProblemUnchecked]:
		return exitWith(exitUnhealthy, "not every replica was checked; see `raftmq status`")
	}
	return nil
}
