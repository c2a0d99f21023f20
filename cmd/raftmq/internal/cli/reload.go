package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/server/config"
)

// reloader reads a node's settings again at each SIGHUP.
type reloader struct {
	load    func() (_ config.Settings, warnings []string, _ error)
	level   slog.LevelVar
	hangups chan os.Signal
}

// listen keeps SIGHUP from ending the process. One that comes while the node starts waits for serve.
func (r *reloader) listen() {
	r.hangups = make(chan os.Signal, 1)
	signal.Notify(r.hangups, syscall.SIGHUP)
}

func (r *reloader) serve(ctx context.Context, node *server.Server, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.hangups:
		}
		settings, _, err := r.load() // the warnings are about variables, which have not changed
		if err == nil {
			err = node.Reload(settings)
		}
		if err != nil {
			log.Error("nothing was reloaded, and the node runs on as it was", "error", err)
		} else {
			r.level.Set(settings.LogLevel)
		}
	}
}
