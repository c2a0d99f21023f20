package cli

import (
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
)

func dumpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dump PATH...",
		Short: "Print a stopped node's data files readably",
		Long: `Print any file of a data directory, a line for each item, or all the files in a folder.
It changes nothing. It prints what it can of a damaged file, and then exits 1.`,
		Example: `  raftmq dump data/groups/0/commitlog/00000000000000000000
  raftmq dump data/groups/0/raft | less`,
		Args: arguments(-1, "PATH"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return cluster.Dump(cmd.OutOrStdout(), paths...)
		},
	}
}
