package cli

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy a running cluster into a directory",
		Long: `Copy all that the cluster has acknowledged into DIR: messages, offsets, timers,
transactions and users. Run again, it copies only what is new, and drops what has
expired. If it is interrupted, DIR still holds the backup before.`,
		Example: "  raftmq backup /backups/raftmq --node 10.0.0.12 --secret-file /etc/raftmq/secret",
		Args:    arguments(0, "DIR"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	return withAdminFor(cmd, 24*time.Hour, func(ctx context.Context, admin *cluster.Admin, args []string) error {
		made, err := copyWithBar(cmd, func(progress func(cluster.Progress)) (cluster.Backup, error) {
			return admin.Backup(ctx, args[0], progress)
		})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), made)
		}
		return say(cmd, "Backed up %s as of %s: copied %s, and %s now holds %s.", made.ClusterName, made.Time.Format(time.RFC3339),
			humanize.IBytes(uint64(made.CopiedBytes)), args[0], humanize.IBytes(uint64(made.Bytes)))
	})
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Found a new cluster from a backup",
		Long: `Fill the unused directory of --data from the backup in DIR, verifying every
record. The node of --id, started there, is a cluster of one with all that the
backup holds. Grow it with 'raftmq node add'.`,
		Example: "  raftmq restore /backups/raftmq --data /var/lib/raftmq/data --id n1",
		Args:    arguments(0, "DIR"),
	}
	readSettings := nodeFlags(cmd, "data", "id")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := readSettings()
		if err != nil {
			return err
		}
		restored, err := copyWithBar(cmd, func(progress func(cluster.Progress)) (cluster.Backup, error) {
			return cluster.Restore(cmd.Context(), args[0], settings.DataDir, settings.ID, progress)
		})
		if err != nil {
			return err
		}
		return say(cmd, "Restored %s as of %s, with %s. Start it: raftmq serve --id %s --data %s", restored.ClusterName,
			restored.Time.Format(time.RFC3339), humanize.IBytes(uint64(restored.Bytes)), settings.ID, settings.DataDir)
	}
	return cmd
}

func copyWithBar(cmd *cobra.Command, work func(func(cluster.Progress)) (cluster.Backup, error)) (cluster.Backup, error) {
	bar := newProgressBar(cmd, "copying", progressbar.OptionShowBytes(true))
	defer bar.Close()
	return work(func(p cluster.Progress) { advance(bar, p.DoneBytes, p.TotalBytes) })
}
