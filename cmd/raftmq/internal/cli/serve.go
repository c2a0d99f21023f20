package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/version"
	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/config"
)

func serveCommand() *cobra.Command {
	var given config.Settings
	flags := given.Flags()
	load := func() (config.Settings, []string, error) { return given.Loaded(flags, os.Environ()) }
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
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), load, cmd.ErrOrStderr()) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(flags)
	return cmd
}

// serve runs a node with the settings that load reads, at the start and at each SIGHUP. It counts as
// success every stop that an operator asked for, so that no supervisor undoes it.
func serve(ctx context.Context, load func() (_ config.Settings, warnings []string, _ error), stderr io.Writer) error {
	hangups := make(chan os.Signal, 1) // one that comes while the node starts waits here
	signal.Notify(hangups, syscall.SIGHUP)
	settings, warnings, err := load()
	if err != nil {
		return usageError("%w", err)
	}
	output, level := &logWriter{out: stderr}, new(slog.LevelVar)
	defer output.await(lastLogPatience)
	level.Set(settings.LogLevel)
	log := newLogger(output, settings.LogFormat, level)
	for _, warning := range warnings {
		log.Warn(warning)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(0)
	}

	log.Info("starting", "version", version.String(), "node", settings.ID, "data", settings.DataDir)
	node, err := server.Start(ctx, settings, log)
	if err == nil {
		go onEach(ctx, hangups, func() {
			settings, _, err := load() // the warnings are about variables, which have not changed
			if err == nil {
				err = node.Reload(settings)
			}
			if err != nil {
				log.Error("nothing was reloaded, and the node runs on as it was", "error", err)
			} else {
				level.Set(settings.LogLevel)
			}
		})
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

func onEach(ctx context.Context, signals <-chan os.Signal, handle func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			handle()
		}
	}
}

func newLogger(w io.Writer, format string, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
