package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server/config"
)

func recoverCommand() *cobra.Command {
	var confirmed bool
	var nodes []string
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a cluster of the surviving nodes, after a majority is lost for good",
		Long: `Make a new cluster of the stopped node of --data, and of the others in --nodes.
Whatever was acknowledged without reaching one of them is lost. If a majority of
each group's nodes can be started again with their data, do that instead.

Stop every surviving node, and run this on each with the same --nodes and --yes.
Then start them all with --expect and --join. Each group goes on from the longest
log that one of them has. Without --yes it only shows how far the logs go.

Without --nodes this node is the only member, with just the groups that it holds.`,
		Example: `  raftmq recover --data /var/lib/raftmq/data
  raftmq recover --data /var/lib/raftmq/data --nodes n2,n5,n6 --yes`,
		Args: arguments(0),
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "carry it out, accepting the loss")
	cmd.Flags().StringSliceVar(&nodes, "nodes", nil, "all the nodes that survive, this one included")
	return withSettings(cmd, []string{"data"}, func(settings config.Settings, _ []string) error {
		run := cluster.PlanRecovery
		if confirmed {
			run = cluster.Recover
		}
		recovery, err := run(cluster.RecoveryTarget{DataDir: settings.DataDir, KeyIndex: settings.KeyIndex, Nodes: nodes})
		if err != nil {
			return err
		}
		if err := printRecovery(cmd.OutOrStdout(), recovery); err != nil || recovery.NewID != "" {
			return err
		}
		if confirmed {
			return say(cmd, "\n%s has left its cluster. Run the same on the other nodes, and start each with %s.", recovery.Node, foundingFlags(nodes))
		}
		return exitWith(exitFailed, "nothing was recovered; add --yes to carry it out")
	})
}

func printRecovery(w io.Writer, r cluster.Recovery) error {
	rows := table{{"GROUP", "TERM", "LAST INDEX", "NOTE"}}
	for _, group := range r.Groups {
		rows = append(rows, []any{group.Name, group.Term, group.LastIndex, group.Note})
	}
	_, err := fmt.Fprintf(w, "Node %s of cluster %s holds:\n\n", r.Node, r.FormerID)
	err = cmp.Or(err, printTables(w, rows))
	text := fmt.Sprintf(`
What may be lost: every message, offset and topic that was acknowledged after these
entries, which only the other nodes (%s) would have. Sends that were never
acknowledged may appear. Consumers may see messages again, and a queue offset may
be given out a second time, so restart the consumers.
`, cmp.Or(strings.Join(r.Abandoned, ", "), "none"))
	if r.NewID != "" {
		text += fmt.Sprintf(`
%s is now the only member of cluster %s. Start it. The other nodes are
refused until their data directories are emptied; then 'raftmq node add' admits them.
`, r.Node, r.NewID)
	}
	_, writeErr := io.WriteString(w, text)
	return cmp.Or(err, writeErr)
}

// foundingFlags are those with which some nodes found a cluster.
func foundingFlags(nodes []string) string {
	return fmt.Sprintf("--expect %d and their addresses in --join", len(slices.Compact(slices.Sorted(slices.Values(nodes)))))
}
