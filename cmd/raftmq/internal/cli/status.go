package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/tools/client"
)

func statusCommand() *cobra.Command {
	var (
		asJSON bool
		wait   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, the groups and their replicas",
		Long: `Show each node, and each group's replicas. It exits 0 if the cluster is healthy:
every node is ready, and every group has a leader and only caught-up voters.
Otherwise it says what is amiss and exits 5.`,
		Example: `  raftmq status -n 10.0.0.11
  raftmq status --wait 2m --json`,
		Args: arguments(0),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	durationFlag(cmd, &wait, "wait", 0, "wait up to this long for the cluster to be healthy")
	cmd.RunE = connectionFlags(cmd).withClient(func(cmd *cobra.Command, remote *client.Client, _ []string) error {
		var status *cluster.Status
		verdict := poll(cmd.Context(), wait, func() error {
			status = nil
			body, err := remote.Status(cmd.Context())
			if err == nil {
				err = json.Unmarshal(body, &status)
			}
			if err != nil || status == nil {
				return cmp.Or(err, io.ErrUnexpectedEOF)
			}
			if faults := faultsOf(*status); len(faults) > 0 {
				return exitWith(exitUnhealthy, "not healthy: %s", printable(strings.Join(faults, "; ")))
			}
			return nil
		})
		switch {
		case status == nil:
			return verdict
		case asJSON:
			return cmp.Or(printJSON(cmd.OutOrStdout(), status), verdict)
		}
		return cmp.Or(printStatus(cmd.OutOrStdout(), *status), verdict)
	})
	return cmd
}

// faultsOf lists what keeps a cluster from being healthy. A node is ready only if all its replicas are.
func faultsOf(status cluster.Status) (faults []string) {
	for _, node := range status.Nodes {
		if node.State == cluster.StateImpaired {
			faults = append(faults, fmt.Sprintf("%s: %s (%s)", node.Name, node.State, node.Error))
		} else if node.State != cluster.StateReady {
			faults = append(faults, fmt.Sprintf("%s: %s", node.Name, node.State))
		}
	}
	for _, group := range status.Groups {
		if group.Leader == "" {
			faults = append(faults, group.Name+": no leader")
		}
		if i := slices.IndexFunc(group.Replicas, func(r cluster.ReplicaStatus) bool { return r.ClockAheadSeconds > 0 }); i >= 0 {
			faults = append(faults, group.Name+": "+clockNote(group.Replicas[i]))
		}
	}
	return faults
}

func printStatus(w io.Writer, status cluster.Status) error {
	replicas := [][]any{{"GROUP", "NODE", "ROLE", "TERM", "APPLIED", "CONFIRM OFFSET", "NOTE"}}
	for _, group := range status.Groups {
		for _, r := range group.Replicas {
			replicas = append(replicas, []any{group.Name, r.Node, r.Role, r.Term, r.AppliedIndex, r.ConfirmOffset, replicaNote(r)})
		}
	}
	// A failure to write shows in the tables too.
	_, _ = fmt.Fprintf(w, "Cluster %s, feature level %d, as %s sees it\n\n", printable(status.ClusterName), status.Level, printable(status.Node))
	err := printNodes(w, status)
	_, _ = fmt.Fprintln(w)
	return cmp.Or(err, printTable(w, replicas), printSpace(w, status))
}

func printNodes(w io.Writer, status cluster.Status) error {
	rows := [][]any{{"NODE", "STATE", "PEER ADDRESS", "LEADS", "VERSION", "LEVEL", "NOTE"}}
	for _, node := range slices.Concat(status.Nodes, status.Waiting) {
		level := any("-")
		if node.Level > 0 {
			level = node.Level
		}
		rows = append(rows, []any{
			node.Name, node.State, cmp.Or(node.PeerAddress, "-"), cmp.Or(strings.Join(node.Leads, ","), "-"), cmp.Or(node.Version, "-"), level, nodeNote(node),
		})
	}
	return printTable(w, rows)
}

func nodeNote(node cluster.NodeStatus) string {
	var notes []string
	if node.Error != "" {
		notes = append(notes, node.Error)
	}
	for _, d := range node.Dissents {
		notes = append(notes, fmt.Sprintf("dissents: --%s is %s here, and %s in the cluster", d.Setting, d.Node, d.Cluster))
	}
	return strings.Join(notes, "; ")
}

func replicaNote(r cluster.ReplicaStatus) string {
	switch {
	case r.Error != "":
		return r.Error
	case r.DamagedBytes > 0:
		return "damaged: " + humanize.IBytes(uint64(r.DamagedBytes)) + " awaiting repair"
	case r.CatchUp != nil:
		return fmt.Sprintf("catching up: %s of %s", humanize.IBytes(uint64(r.CatchUp.DoneBytes)), humanize.IBytes(uint64(r.CatchUp.TotalBytes)))
	case !r.CaughtUp && r.ID != "":
		return "behind"
	case r.ClockAheadSeconds > 0:
		return clockNote(r)
	}
	return ""
}

func clockNote(r cluster.ReplicaStatus) string {
	note := fmt.Sprintf("the log's clock is %s ahead", time.Duration(r.ClockAheadSeconds)*time.Second)
	if r.Level == 1 {
		return note + ", so nothing expires until `raftmq cluster upgrade` lets it be set back"
	}
	return note
}
