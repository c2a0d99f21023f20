package raftadapter

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval is how often one of the library's messages may appear.
const repeatInterval = 5 * time.Second

// logger passes the library's messages to slog, at debug level. It calls every missed
// heartbeat an error; the replica itself reports what an operator should know, once.
type logger struct {
	hclog.Logger
	out   *slog.Logger
	shown *sync.Map // message to the time.Time that it last appeared
}

func newLogger(out *slog.Logger) hclog.Logger {
	return logger{Logger: hclog.NewNullLogger(), out: out, shown: new(sync.Map)}
}

func (l logger) Debug(message string, args ...any) { l.log(message, args) }
func (l logger) Info(message string, args ...any)  { l.log(message, args) }
func (l logger) Warn(message string, args ...any)  { l.log(message, args) }
func (l logger) Error(message string, args ...any) { l.log(message, args) }

func (l logger) log(message string, args []any) {
	if !l.out.Enabled(context.Background(), slog.LevelDebug) {
		return
	}
	if last, ok := l.shown.Load(message); ok && time.Since(last.(time.Time)) < repeatInterval {
		return
	}
	l.shown.Store(message, time.Now())
	texts := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok {
			texts[i] = fmt.Sprintf(format[0].(string), format[1:]...)
		} else {
			texts[i] = fmt.Sprint(arg)
		}
	}
	l.out.Debug("raft: "+message, texts...)
}
