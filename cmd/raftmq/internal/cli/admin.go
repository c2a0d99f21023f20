package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server/config"
)

// changeTimeout is how long a command waits for a change to the cluster by default.
const changeTimeout = 10 * time.Minute

// adminRun is the work of a command that manages the cluster.
type adminRun func(ctx context.Context, admin *cluster.Admin, args []string) error

// withAdmin gives cmd the flags that lead to a node's peer port, and has it run there.
func withAdmin(cmd *cobra.Command, run adminRun) *cobra.Command {
	return withAdminFor(cmd, changeTimeout, run)
}

func withAdminFor(cmd *cobra.Command, patience time.Duration, run adminRun) *cobra.Command {
	var (
		node    string
		timeout time.Duration
	)
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&node, "node", "", "any member's peer port, as `HOST[:PORT]` (default: the node of --config or RAFTMQ_BIND, else 127.0.0.1:9870)")
	timeoutFlag(cmd, &timeout, patience, "how long to wait for the outcome")
	readSettings := nodeFlags(cmd, "secret", "secret-file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := readSettings()
		if err != nil {
			return err
		}
		address := localAddress(settings, settings.PeerPort)
		if node != "" {
			if address, err = config.WithPort(node, settings.PeerPort); err != nil {
				return usageError("--node: %w", err)
			}
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		admin, err := cluster.DialAdmin(ctx, address, settings.Secret)
		if _, network := errors.AsType[*net.OpError](err); network {
			return exitWith(exitUnreachable, "%w; name a running member's peer port with --node", err)
		}
		if err != nil {
			return err
		}
		defer admin.Close()
		if err = run(ctx, admin, args); err != nil && ctx.Err() != nil {
			return fmt.Errorf("stopped waiting (%w); a change that has begun goes on, as `raftmq node list` shows", ctx.Err())
		}
		return err
	}
	return cmd
}

// parentCommand returns a command that only holds others.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// say prints one line of a command's outcome.
func say(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
	return err
}
