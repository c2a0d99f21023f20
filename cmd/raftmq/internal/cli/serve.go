package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/version"
	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/config"
)

func serveCommand() *cobra.Command {
	var given config.Settings
	flags := given.Flags()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node: a broker and a name server in one. SIGTERM or Ctrl-C stops it cleanly.
SIGHUP reloads the configuration file and the certificate.

Each flag is also a variable (--max-message-size is RAFTMQ_MAX_MESSAGE_SIZE) and
a key of the file named by --config. A flag beats a variable, which beats the file.`,
		Example: `  # One node
  raftmq serve

  # The first of three, on one Linux machine
  raftmq serve --id n1 --data n1 --bind 127.0.0.11 --join 127.0.0.11,127.0.0.12,127.0.0.13 --expect 3`,
		Args: arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			reloads := &reloader{load: func() (config.Settings, []string, error) { return given.Loaded(flags, os.Environ()) }}
			reloads.listen()
			settings, warnings, err := reloads.load()
			if err != nil {
				return usageError("%w", err)
			}
			output := newLogWriter(cmd.ErrOrStderr())
			defer output.await(lastLogPatience)
			reloads.level.Set(settings.LogLevel)
			log := newLogger(output, settings.LogFormat, &reloads.level)
			for _, warning := range warnings {
				log.Warn(warning)
			}
			if os.Getenv("GOGC") == "" {
				paceCollector(0)
			}
			return serve(cmd.Context(), settings, reloads, log)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(flags)
	return cmd
}

// serve counts as success every stop that an operator asked for, so that no supervisor undoes it.
func serve(ctx context.Context, settings config.Settings, reloads *reloader, log *slog.Logger) error {
	log.Info("starting", "version", version.String(), "node", settings.ID, "data", settings.DataDir)
	node, err := server.Start(ctx, settings, log)
	if err == nil {
		go reloads.serve(ctx, node, log)
		err = node.Wait(ctx)
	} else if ctx.Err() != nil {
		log.Info("stopped before it was ready", "while", err)
		return nil
	}
	if errors.Is(err, cluster.ErrRemoved) {
		log.Warn("exiting", "because", err)
		return nil
	}
	return err
}

func newLogger(w io.Writer, format string, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
