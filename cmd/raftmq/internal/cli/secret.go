package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/server/config"
)

func secretCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "secret [FILE]",
		Short: "Make a cluster secret",
		Long: `Print a random cluster secret, or write one to FILE for its owner alone to read.
A FILE that exists is kept as it is.`,
		Example: `  raftmq secret cluster.secret
  raftmq serve --secret-file cluster.secret ...`,
		Args: arguments(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), config.NewSecret())
				return err
			}
			created, err := config.CreateSecretFile(args[0])
			switch {
			case err != nil:
				return err
			case created:
				cmd.Println("Wrote a new secret to", args[0])
			default:
				cmd.Println("Kept the secret in", args[0])
			}
			return nil
		},
	}
}
