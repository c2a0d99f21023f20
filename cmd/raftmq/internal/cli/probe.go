package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/server/config"
)

const (
	probeTimeout = 3 * time.Second
	pollInterval = 100 * time.Millisecond
)

func probeCommand() *cobra.Command {
	var (
		ready bool
		wait  time.Duration
	)
	cmd := &cobra.Command{
		Use:   "probe [HOST[:HTTP_PORT]]",
		Short: "Check that a node is alive, or ready",
		Long: `Ask a node's /healthz, or its /readyz, and exit 0 for yes and 1 for no.

With no address, it finds the node as serve would: from RAFTMQ_BIND,
RAFTMQ_HTTP_PORT or the file named by --config.`,
		Example: `  raftmq probe --ready
  raftmq probe --ready --wait 30s 10.0.0.12`,
		Args: arguments(1),
	}
	cmd.Flags().BoolVar(&ready, "ready", false, "ask whether it serves clients, not only whether it runs")
	durationFlag(cmd, &wait, "wait", 0, "keep asking for this long, until it says yes")
	return withSettings(cmd, nil, func(settings config.Settings, args []string) error {
		address, err := nodeAddress(optionalArgument(args, 0), settings, settings.HTTPPort)
		if err != nil {
			return usageError("%w", err)
		}
		url := "http://" + address + "/healthz"
		if ready {
			url = "http://" + address + "/readyz"
		}
		return poll(cmd.Context(), wait, func() error { return probe(cmd.Context(), url, cmd.OutOrStdout()) })
	})
}

// poll tries until it succeeds, the wait is over or ctx ends, and returns the last outcome.
func poll(ctx context.Context, wait time.Duration, try func() error) error {
	for deadline := time.Now().Add(wait); ; {
		if err := try(); err == nil || !time.Now().Before(deadline) || loop.Sleep(ctx, pollInterval) != nil {
			return err
		}
	}
}

func probe(ctx context.Context, url string, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A transport of its own ignores HTTP_PROXY, which containers often inherit.
	direct := http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 256))
	if err != nil {
		return err
	}
	answer := printable(strings.TrimSpace(string(body)))
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d: %s", url, response.StatusCode, answer)
	}
	_, err = fmt.Fprintln(out, answer)
	return err
}
