// Package founding lets empty nodes agree, once, on the record from which a cluster is built.
//
// Every founder asks the others for their settings. The one with the lowest name then proposes a
// record, each founder durably accepts it, and the proposer makes it its roster; the others fetch
// that as any node does. A founder accepts a second record only while it has no roster, and only
// if that record needs every founder of the first, so two records that share a founder are never
// both completed.
package founding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	inquireService = "founding/inquire"
	acceptService  = "founding/accept"
)

// ErrRefused reports an obstacle that only the operator can remove.
var ErrRefused = errors.New("refusing to found a cluster")

var errHasCluster = errors.New("it knows of a cluster already")

// Gossip is what gossip shows of the other nodes.
type Gossip interface {
	Members() []gossip.Member
	JoinAttempts() []gossip.JoinAttempt
}

// Founder is one node's part in founding.
type Founder struct {
	Settings Settings
	Dir      *datadir.Dir
	Gossip   Gossip
	// Call calls a node's services, this node's included.
	Call func(gossip.Member) peer.Caller

	sawCluster atomic.Bool
	proposal   proposal // repeated while the founders stay the same
}

// profile is a founder's answer to an inquiry.
type profile struct {
	Seed     string
	Level    int
	Settings Settings
	Heritage datadir.Heritage `json:",omitzero"`
}

// proposal is a founding record, with what ties it to its founders' directories.
type proposal struct {
	fsm.Roster
	// Seeds is empty from a release in which every founder founds the first group.
	Seeds []string
}

// Register offers the services that other founders call.
func (f *Founder) Register(services *peer.Services) {
	services.Handle(inquireService, peer.Getter(func() profile {
		state := f.Dir.State()
		return profile{Seed: state.Seed, Level: fsm.Level, Settings: f.Settings, Heritage: state.Heritage}
	}))
	services.Handle(acceptService, peer.Action(f.accept))
}

// SawCluster rules out founding for the rest of this run, even if that cluster falls silent.
func (f *Founder) SawCluster() { f.sawCluster.Store(true) }

// maxCompared is how many founders all compare themselves with each other. Of more, each does so only with the proposer.
const maxCompared = 16

// Try makes one attempt. It returns nil once the directory has a roster, and otherwise what the node waits for.
func (f *Founder) Try(ctx context.Context) error {
	founders, obstacle := f.founders()
	asked := founders
	if len(founders) > maxCompared && founders[0].Name != f.Dir.State().Name {
		asked = founders[:1]
	}
	profiles, err := f.inquire(ctx, asked)
	if errors.Is(err, ErrRefused) {
		return err
	}
	if obstacle != nil {
		return obstacle
	}
	if err != nil {
		return err
	}
	if len(asked) == len(founders) {
		if err := checkHeritage(namesOf(founders), profiles); err != nil {
			return err
		}
	}
	if proposer := founders[0].Name; proposer != f.Dir.State().Name {
		return fmt.Errorf("all founders are here, and %s has yet to complete the founding", proposer)
	}
	return f.propose(ctx, founders, f.record(founders, profiles))
}

// founders returns the empty nodes that want to found a cluster, and an error unless they may.
func (f *Founder) founders() ([]gossip.Member, error) {
	// JoinAttempts are read first: whoever had answered by then is among the members.
	attempts := f.Gossip.JoinAttempts()
	members := f.Gossip.Members()
	if slices.ContainsFunc(members, func(m gossip.Member) bool { return m.Cluster != "" }) {
		f.SawCluster()
	}
	if f.sawCluster.Load() {
		return nil, errors.New("a cluster exists, and none of its nodes answers now")
	}
	founders := slices.CompactFunc(members, func(a, b gossip.Member) bool { return a.Name == b.Name })
	founders = slices.DeleteFunc(founders, func(m gossip.Member) bool { return !m.Founder })
	names := strings.Join(namesOf(founders), ", ")
	switch expect := f.Settings.Expect; {
	case expect == 0:
		return nil, errors.New("no node of a cluster has answered, and without --expect this node founds none")
	case len(founders) < expect:
		return founders, fmt.Errorf("%d of %d founders are here (%s)", len(founders), expect, names)
	case len(founders) > expect:
		return founders, fmt.Errorf("%w: --expect is %d, but %d empty nodes want to found it (%s); stop the surplus, or start it without --expect",
			ErrRefused, expect, len(founders), names)
	}
	if f.Dir.State().Heritage.Exists() { // which names every node of the cluster to be
		return founders, nil
	}
	return founders, checkJoinList(attempts)
}

// checkJoinList fails while the silent part of the join list may be a cluster that this node has forgotten.
func checkJoinList(attempts []gossip.JoinAttempt) error {
	answered := 0
	for _, attempt := range attempts {
		if !attempt.Tried {
			return fmt.Errorf("%s has yet to be asked whether it knows of a cluster", attempt.Address)
		}
		if attempt.Err == nil {
			answered++
		}
	}
	if len(attempts) > 0 && 2*answered <= len(attempts) {
		return fmt.Errorf("only %d of the %d addresses in --join answer, and the others may know of a cluster", answered, len(attempts))
	}
	return nil
}

func (f *Founder) inquire(ctx context.Context, founders []gossip.Member) ([]profile, error) {
	profiles := make([]profile, len(founders))
	err := each(founders, func(i int, founder gossip.Member) (err error) {
		if profiles[i], err = peer.Ask[profile](ctx, f.Call(founder), inquireService, peer.None{}); err != nil {
			return fmt.Errorf("founder %s does not answer on its peer port: %w", founder.Name, err)
		}
		return f.Settings.compare(founder.Name, profiles[i].Settings)
	})
	return profiles, err
}

func (f *Founder) record(founders []gossip.Member, profiles []profile) proposal {
	next := proposal{Roster: newRecord(f.Settings, namesOf(founders), profiles)}
	for _, p := range profiles {
		next.Seeds = append(next.Seeds, p.Seed)
	}
	same := next
	if same.ClusterID = f.proposal.ClusterID; !reflect.DeepEqual(same, f.proposal) {
		f.proposal = next
	}
	return f.proposal
}

func (f *Founder) propose(ctx context.Context, founders []gossip.Member, record proposal) error {
	err := each(founders, func(_ int, founder gossip.Member) error {
		if err := f.Call(founder).Do(ctx, acceptService, record); err != nil {
			return fmt.Errorf("founder %s has not accepted the founding record: %w", founder.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.Dir.Update(func(s *datadir.State) error {
		if s.Roster.ClusterID != "" || s.Accepted.ClusterID != record.ClusterID {
			return errors.New("another founding record has taken the place of this node's")
		}
		s.Roster, s.Accepted = record.Roster, fsm.Roster{}
		return nil
	})
}

func (f *Founder) accept(_ context.Context, record proposal) error {
	founders, err := f.founders()
	if err != nil {
		return err
	}
	if seen := namesOf(founders); !slices.Equal(seen, record.Names()) {
		return fmt.Errorf("the founders that it sees are %s", strings.Join(seen, ", "))
	}
	return f.Dir.Update(func(s *datadir.State) error {
		if s.Roster.ClusterID != "" {
			return errHasCluster
		}
		if len(record.Groups) == 0 || !slices.Contains(slices.Concat(record.Seeds, record.Groups[0].Founders), s.Seed) {
			return errors.New("its data directory has been replaced since the inquiry")
		}
		for _, name := range s.Accepted.Names() {
			if record.Node(name) == nil {
				return fmt.Errorf("it began to found a cluster with %s, which may have completed it; start %s, or empty the data directory of %s", name, name, s.Name)
			}
		}
		s.Accepted = record.Roster
		return nil
	})
}

// each runs do for all founders at once. Of their errors it returns a refusal, or else the first.
func each(founders []gossip.Member, do func(int, gossip.Member) error) error {
	errs := loop.Parallel(founders, do)
	if refusal := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, ErrRefused) }); refusal >= 0 {
		return errs[refusal]
	}
	return cmp.Or(errs...)
}

func namesOf(members []gossip.Member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}
