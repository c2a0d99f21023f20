package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server/config"
)

func recoverCommand() *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a stopped node a cluster of its own, after the majority is lost for good",
		Long: `Make the node of --data the only member of a new cluster, with all that it holds.
Whatever was acknowledged without reaching this node is lost. If a majority of the
nodes can be started again with their data, do that instead.

Stop every surviving node, and run this on each without --yes: it only shows how
far their logs go. Choose the one with the longest logs, and run it there with
--yes. Start that node, then empty the others and admit them with 'raftmq node add'.`,
		Example: `  raftmq recover --data /var/lib/raftmq/data
  raftmq recover --data /var/lib/raftmq/data --yes`,
		Args: arguments(0),
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "carry it out, accepting the loss")
	return withSettings(cmd, []string{"data"}, func(settings config.Settings, _ []string) error {
		run := cluster.PlanRecovery
		if confirmed {
			run = cluster.Recover
		}
		recovery, err := run(settings.DataDir, settings.KeyIndex)
		if err != nil {
			return err
		}
		if err := printRecovery(cmd.OutOrStdout(), recovery); err != nil || confirmed {
			return err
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
