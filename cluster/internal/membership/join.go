package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/founding"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// DefaultClusterName is the name of a cluster that was given none. A node that has it joins a cluster of any name.
const DefaultClusterName = "DefaultCluster"

const (
	joinListTimeout = time.Second
	foundingTimeout = 5 * time.Second
)

// waitError is why a node cannot enter its cluster yet. Any other error is final.
type waitError struct{ error }

func (w waitError) Unwrap() error { return w.error }

// retryWaiting repeats try while it returns a waitError, and logs what it waits for.
func retryWaiting(ctx context.Context, loops *loop.Runner, log *slog.Logger, try func() error) (err error) {
	var waiting loop.Notice
	interrupted := loops.Await(ctx, func() bool {
		err = try()
		if _, wait := errors.AsType[waitError](err); !wait {
			return true
		}
		level := slog.LevelInfo
		if errors.Is(err, founding.ErrRefused) {
			level = slog.LevelError
		}
		waiting.Report(log, level, "waiting for a cluster", err)
		return false
	})
	if interrupted != nil && err != nil {
		return fmt.Errorf("%w while waiting for a cluster: %w", interrupted, err)
	}
	return errors.Join(interrupted, err)
}

// Prepare refuses what the stored roster alone shows to be wrong, and resolves the node's addresses.
// A node with a join list waits for its own name to resolve.
func Prepare(ctx context.Context, loops *loop.Runner, stored fsm.Roster, c mesh.Config) (a mesh.Addresses, err error) {
	peers := slices.DeleteFunc(stored.Names(), func(name string) bool { return name == c.Name })
	if len(peers) > 0 && len(c.Join) == 0 {
		return a, fmt.Errorf("this node has peers (%s) and no --join to find them with; list their gossip addresses there, or see `raftmq recover --help` if they are gone for good",
			strings.Join(peers, ", "))
	}
	if err := fsm.CheckLevel(stored.Level); err != nil {
		return a, err
	}
	err = retryWaiting(ctx, loops, c.Logger, func() (err error) {
		a, err = mesh.Resolve(ctx, c)
		if _, unresolved := errors.AsType[*net.DNSError](err); unresolved && len(c.Join) > 0 {
			return waitError{err}
		}
		return err
	})
	return a, err
}

// Joiner takes a node into its cluster: the one in its roster, one that it finds, or one that it founds.
type Joiner struct {
	roster  *Roster
	mesh    *mesh.Mesh
	founder *founding.Founder
	dataDir string
	silent  map[string]bool // earlier instances of this node's name that do not answer
}

// NewJoiner offers the services that other founders call. dataDir is for its messages.
func NewJoiner(roster *Roster, settings founding.Settings, dataDir string) *Joiner {
	m := roster.mesh
	founder := &founding.Founder{Settings: settings, Dir: roster.dir, Gossip: m.Gossip, Call: m.ToBootstrap}
	founder.Register(&m.Bootstrap)
	return &Joiner{roster: roster, mesh: m, founder: founder, dataDir: dataDir, silent: map[string]bool{}}
}

// Join returns once the data directory holds a roster that names this node.
func (j *Joiner) Join(ctx context.Context) error {
	// The join list gets a moment to answer, so that the node does not act on the first answer alone.
	j.roster.loops.AwaitFor(ctx, joinListTimeout, func() bool {
		return j.seesItsCluster() || !slices.ContainsFunc(j.mesh.Gossip.JoinAttempts(), func(a gossip.JoinAttempt) bool { return !a.Tried })
	})
	for _, attempt := range j.mesh.Gossip.JoinAttempts() {
		if errors.Is(attempt.Err, gossip.ErrForeign) && !j.seesItsCluster() {
			return fmt.Errorf("--join %s: %w; correct --join, or empty %s if this node is to give up its data and join that cluster",
				attempt.Address, attempt.Err, j.dataDir)
		}
	}
	if err := retryWaiting(ctx, j.roster.loops, j.roster.log, func() error { return j.try(ctx) }); err != nil {
		return err
	}
	j.roster.announce()
	return nil
}

func (j *Joiner) seesItsCluster() bool {
	own := j.roster.Current().ClusterID
	return own != "" && slices.ContainsFunc(j.mesh.Gossip.Members(), func(m gossip.Member) bool { return m.Cluster == own && m.Name != j.mesh.Self() })
}

func (j *Joiner) try(ctx context.Context) error {
	// Both steps use one list of members, so a cluster is never joined while a node of this name goes unseen.
	members := j.mesh.Gossip.Members()
	if err := j.refuseDuplicateName(ctx, members); err != nil {
		return err
	}
	if err := j.checkOneCluster(members); err != nil {
		return waitError{err}
	}
	roster, fetched := j.roster.Fetch(ctx, members)
	if !fetched {
		roster = j.roster.Current()
	}
	if roster.ClusterID == "" {
		return j.found(ctx)
	}
	if heritage := j.roster.dir.State().Heritage; heritage.Exists() && heritage.Roster.ClusterID == roster.ClusterID {
		return fmt.Errorf("a node of the cluster that this one was restored or recovered from, %s, still runs at an address in --join; stop it", roster.ClusterID)
	}
	j.founder.SawCluster()
	if name := j.founder.Settings.ClusterName; j.roster.Current().ClusterID == "" && name != DefaultClusterName && name != roster.ClusterName {
		return fmt.Errorf("--join leads to a cluster named %q, and --cluster-name is %q; correct one of them", roster.ClusterName, name)
	}
	if err := fsm.CheckLevel(roster.Level); err != nil {
		return err
	}
	if roster.Node(j.mesh.Self()) != nil {
		return j.roster.Adopt(roster)
	}
	relation := "is no member of"
	if slices.Contains(roster.Removed, j.mesh.Self()) {
		relation = "was removed from"
	}
	return waitError{fmt.Errorf("%s %s the cluster of %s; to admit it, run `raftmq node add %[1]s` against one of those",
		j.mesh.Self(), relation, strings.Join(roster.Names(), ", "))}
}

// checkOneCluster fails while a node that has no cluster would have to choose between two.
func (j *Joiner) checkOneCluster(members []gossip.Member) error {
	if j.roster.Current().ClusterID != "" {
		return nil
	}
	var first gossip.Member
	for _, m := range members {
		switch {
		case first.Cluster == "":
			first = m
		case m.Cluster != "" && m.Cluster != first.Cluster:
			j.founder.SawCluster()
			return fmt.Errorf("--join leads to two clusters: %s is in %s, and %s in %s; stop the one that is wrong, or correct --join",
				first.Name, first.Cluster, m.Name, m.Cluster)
		}
	}
	return nil
}

func (j *Joiner) found(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, foundingTimeout)
	defer cancel()
	err := j.founder.Try(ctx)
	if err == nil {
		return nil
	}
	return waitError{fmt.Errorf("%w%s", err, gossip.DescribeFailures(j.mesh.Gossip.JoinAttempts()))}
}

// refuseDuplicateName fails if a node of this name was running first and still answers.
func (j *Joiner) refuseDuplicateName(ctx context.Context, members []gossip.Member) error {
	self := members[slices.IndexFunc(members, j.mesh.IsSelf)]
	for _, m := range members {
		first := m.Cluster != "" || m.Started < self.Started
		if m.Name != self.Name || j.mesh.IsSelf(m) || !first || j.silent[m.Instance] {
			continue
		}
		if _, err := j.roster.askFor(ctx, m); err == nil {
			return fmt.Errorf("another node named %q is running, at %s; give each node an --id of its own", m.Name, m.PeerAddress)
		}
		j.silent[m.Instance] = true
	}
	return nil
}
