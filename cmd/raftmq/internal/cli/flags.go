package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/server/config"
)

// nodeFlags adds some of serve's settings to a command that works beside a
// node. The function returned reads them as serve does: from flags, variables
// and the file of --config. If they include secret, it resolves the secret.
func nodeFlags(cmd *cobra.Command, names ...string) func() (config.Settings, error) {
	var settings config.Settings
	all := settings.Flags()
	for _, name := range append(names, "config") {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return func() (config.Settings, error) {
		err := settings.Read(all, os.Environ())
		if err == nil && cmd.Flags().Lookup("secret") != nil {
			settings.Secret, err = config.ResolveSecret(settings.Secret, settings.SecretFile)
		}
		if err != nil {
			return settings, usageError("%w", err)
		}
		return settings, nil
	}
}

// parsedFlag is a flag that reads its value as the configuration does.
type parsedFlag[T any] struct {
	target     *T
	kind, text string
	parse      func(string) (T, error)
}

func (f *parsedFlag[T]) Type() string   { return f.kind }
func (f *parsedFlag[T]) String() string { return f.text }
func (f *parsedFlag[T]) Set(text string) (err error) {
	f.text = text
	*f.target, err = f.parse(text)
	return err
}

func durationFlag(cmd *cobra.Command, target *time.Duration, name string, preset time.Duration, usage string) {
	flag := &parsedFlag[time.Duration]{target: target, kind: "duration", parse: notation.ParseDuration}
	if *target = preset; preset != 0 {
		flag.text = preset.String()
	}
	cmd.Flags().Var(flag, name, usage)
}

// timeoutFlag adds --timeout, in which no answer could come if it were 0.
func timeoutFlag(cmd *cobra.Command, target *time.Duration, preset time.Duration, usage string) {
	*target = preset
	cmd.Flags().Var(&parsedFlag[time.Duration]{target: target, kind: "duration", text: preset.String(), parse: func(text string) (time.Duration, error) {
		timeout, err := notation.ParseDuration(text)
		if err == nil && timeout == 0 {
			err = errors.New("it must be above zero")
		}
		return timeout, err
	}}, "timeout", usage)
}
