package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
)

func nodeCommand() *cobra.Command {
	return parentCommand("node", "List, add, remove and drain nodes",
		nodeListCommand(), nodeAddCommand(), nodeRemoveCommand(), nodeDrainCommand())
}

func nodeListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the members, and the nodes that wait to be added",
		Args:  arguments(0),
	}
	out := jsonFlag(cmd, "list")
	return withAdmin(cmd, changeTimeout, func(ctx context.Context, admin *cluster.Admin, _ []string) error {
		status, err := admin.Status(ctx)
		if err != nil {
			return err
		}
		return out.show(append(status.Nodes, status.Waiting...), nodeTable(status))
	})
}

func nodeAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME...",
		Short: "Admit nodes that are running and waiting",
		Long: `Admit nodes, one after another. First start each on an empty data directory, with
a member in --join and no --expect. It copies every group, and gets its vote once
it has caught up; the command waits for that.`,
		Example: `  raftmq serve --id n4 --data n4 --bind 127.0.0.14 --join 127.0.0.11,127.0.0.12,127.0.0.13 &
  raftmq node add n4 --node 127.0.0.11`,
		Args: arguments(-1, "NAME"),
	}
	return withAdmin(cmd, changeTimeout, func(ctx context.Context, admin *cluster.Admin, names []string) error {
		for _, name := range names {
			if err := admin.AddNode(ctx, name); err != nil {
				return err
			}
			if err := say(cmd, "%s is a member, and votes in every group", name); err != nil {
				return err
			}
		}
		return nil
	})
}

func nodeRemoveCommand() *cobra.Command {
	var now bool
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a node out of the cluster",
		Long: `Take a node out of every group, unless the others could not keep a majority.
A node that is running is drained first, and then stops by itself. Its data stays
on its disk, and it stays out until it is added again.`,
		Args: arguments(0, "NAME"),
	}
	cmd.Flags().BoolVar(&now, "now", false, "do not wait for its clients to move")
	return withAdmin(cmd, changeTimeout, func(ctx context.Context, admin *cluster.Admin, args []string) error {
		if err := admin.RemoveNode(ctx, args[0], now); err != nil {
			return err
		}
		return say(cmd, "%s is removed", args[0])
	})
}

func nodeDrainCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Move leaders and clients off a node, so that it can be stopped",
		Long: `Have a node hand over its groups and leave the routes, and wait until its clients
have moved, which takes up to 35 s. This is refused if the other nodes could not
keep a majority. The node goes on voting, and drains until it is restarted.`,
		Args: arguments(0, "NAME"),
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "put the node back into service")
	return withAdmin(cmd, changeTimeout, func(ctx context.Context, admin *cluster.Admin, args []string) error {
		change, outcome := admin.Drain, "%s is drained, and can be stopped"
		if cancel {
			change, outcome = admin.CancelDrain, "%s is back in service"
		}
		if err := change(ctx, args[0]); err != nil {
			return err
		}
		return say(cmd, outcome, args[0])
	})
}
