package cli

import (
	"cmp"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/client"
	"github.com/raftmq/raftmq/internal/config"
)

const (
	nameServerFlag = "namesrv"
	defaultTimeout = 10 * time.Second
)

// connection is the flags of a command that talks to a cluster as a client.
type connection struct {
	nameServers string
	timeout     time.Duration
}

func connectionFlags(cmd *cobra.Command) *connection { return connectionFlagsWith(cmd, defaultTimeout) }

func connectionFlagsWith(cmd *cobra.Command, timeout time.Duration) *connection {
	c := &connection{}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVarP(&c.nameServers, nameServerFlag, "n", "",
		"name servers, as `HOST:PORT` separated by ';' or ',' (default $NAMESRV_ADDR, else 127.0.0.1:9876)")
	durationFlag(cmd, &c.timeout, "timeout", timeout, "how long to wait for each answer")
	return c
}

func (c *connection) options() (client.Options, error) {
	options := client.Options{Timeout: cmp.Or(c.timeout, defaultTimeout)}
	for _, entry := range config.SplitList(cmp.Or(c.nameServers, os.Getenv("NAMESRV_ADDR"), "127.0.0.1")) {
		address, err := config.WithPort(entry, config.DefaultNameServerPort)
		if err != nil {
			return options, usageError("--namesrv or NAMESRV_ADDR: %w", err)
		}
		options.NameServers = append(options.NameServers, address)
	}
	return options, nil
}

// withClient returns a cobra RunE that gives run a client, and closes it afterwards.
func (c *connection) withClient(run func(*cobra.Command, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		options, err := c.options()
		if err != nil {
			return err
		}
		remote := client.New(options)
		defer remote.Close()
		return run(cmd, remote, args)
	}
}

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
	flag := &parsedFlag[time.Duration]{target: target, kind: "duration", parse: config.ParseDuration}
	if *target = preset; preset != 0 {
		flag.text = preset.String()
	}
	cmd.Flags().Var(flag, name, usage)
}
