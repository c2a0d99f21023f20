package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "raftmq %s, feature level %d, %s %s/%s\n",
				version.String(), fsm.Level, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
