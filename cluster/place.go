package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/settings"
)

const (
	// releaseGrace is how long a node that has stopped serving a group has to finish its clients' requests.
	releaseGrace = time.Second
	// releaseTimeout is how long one that does not say so is waited for.
	releaseTimeout = 5 * time.Second
)

// membersWanted are the nodes that are to have a server in a group.
type membersWanted struct {
	voters []string
	// followers have no vote. Only the metadata group has any.
	followers []string
}

// release is when the server of a node that is leaving may be removed.
type release struct {
	node string
	due  time.Time
	// confirmed says that the node has stopped serving.
	confirmed bool
}

var errPlacementChanged = errors.New("the group's placement has just changed")

func (r *reconciler) wantedBy(roster fsm.Roster) (w membersWanted) {
	p := roster.PlacementOf(r.index)
	if roster.Placed() {
		w.voters = p.Holders
		// A pause takes out a server that is catching up, so that nothing is kept for it. Its files stay.
		if p.Arriving != "" && (!roster.Paused || r.isMetadata() || len(r.votersOn(p.Arriving)) > 0) {
			w.voters = append(slices.Clip(w.voters), p.Arriving)
		}
	}
	for _, node := range roster.Nodes {
		switch {
		case !roster.Placed() && !node.Leaving:
			w.voters = append(w.voters, node.Name)
		case r.isMetadata() && !slices.Contains(w.voters, node.Name) && (!node.Leaving || node.Lingers || holdsAny(roster, node.Name)):
			w.followers = append(w.followers, node.Name)
		}
	}
	return w
}

// place brings the group's servers in line with the roster, and notes there each step of a move that it has done.
func (r *reconciler) place(ctx context.Context) error {
	roster := r.roster.Current()
	w, p, v := r.wantedBy(roster), roster.PlacementOf(r.index), r.members.latest.Load()
	// Every change is checked against the latest roster first. A stale one could bring back a node that is deleting its files.
	confirm := func() error {
		if r.isMetadata() && roster.Migrating { // nothing moves yet, and the first group may be sealed
			return nil
		}
		latest, err := r.groups.metadata.latestRoster(ctx)
		if err == nil && !reflect.DeepEqual(r.wantedBy(latest), w) {
			err = errPlacementChanged
		}
		return err
	}
	var errs []error
	for _, node := range slices.Concat(w.voters, w.followers) {
		if node != r.mesh.Self() && v.peer(node).Alive {
			errs = append(errs, r.ensureServer(ctx, node, slices.Contains(w.voters, node), confirm))
		}
	}
	for _, server := range r.replica().Servers() {
		switch node := server.ID.Node(); {
		case node == r.mesh.Self(), slices.Contains(w.voters, node), !server.Voter && slices.Contains(w.followers, node):
		case server.Voter && roster.Placed() && slices.ContainsFunc(p.Holders, func(holder string) bool {
			return v.peer(holder).Alive && len(r.votersOn(holder)) == 0
		}): // a holder is being rebuilt, and until then this one stands in
		case node != p.Leaving || r.isMetadata() || r.isReleased(ctx, node, roster.Version):
			errs = append(errs, r.dismiss(server.ID, slices.Contains(w.followers, node), confirm))
		}
	}
	return errors.Join(append(errs, r.advance(ctx, p))...)
}

// ensureServer gives the named node's replica a server, in place of any that the node was before.
func (r *reconciler) ensureServer(ctx context.Context, node string, votes bool, confirm func() error) error {
	listed := r.serversOn(node)
	if len(listed) == 1 && (listed[0].Voter || !votes) && r.inContact(listed[0].ID) {
		return nil
	}
	answer := r.askForReport(ctx, node)
	own := answer.replica(r.index)
	if own == nil {
		return nil // merely down, or starting: silence removes nobody
	}
	id := replica.ID(own.ID)
	for _, former := range listed {
		if former.ID == id {
			continue
		}
		if r.answers(ctx, former.ID) {
			return fmt.Errorf("two running nodes are named %q; stop one", node)
		}
		r.log.Info("replacing a server that has lost its data", "old", former.ID, "new", id)
		if err := r.checkDispensable(former.ID); err != nil {
			return err
		}
		if err := r.replica().Remove(former.ID); err != nil {
			return fmt.Errorf("remove %s: %w", former.ID, err)
		}
	}
	if !slices.ContainsFunc(listed, func(server replica.Server) bool { return server.ID == id }) {
		if err := confirm(); err != nil {
			return err
		}
		r.log.Info("adding a server; it has no vote until it has caught up", "server", id)
		if err := r.replica().AddNonvoter(id); err != nil {
			return fmt.Errorf("add %s: %w", id, err)
		}
	}
	if !votes || slices.Contains(listed, replica.Server{ID: id, Voter: true}) {
		return nil
	}
	return r.promote(ctx, id, confirm)
}

func (r *reconciler) promote(ctx context.Context, id replica.ID, confirm func() error) error {
	if err := r.readiness.ask(ctx, id.Node(), requirements{Groups: []int{r.index}, Server: id, Roster: r.roster.Current().Version}); err != nil {
		return fmt.Errorf("%s has no vote yet: %w", id.Node(), err)
	}
	if err := confirm(); err != nil {
		return err
	}
	if err := r.replica().Promote(id); err != nil {
		return fmt.Errorf("promote %s: %w", id, err)
	}
	r.log.Info("a server has caught up, and now votes", "server", id)
	return nil
}

func (r *reconciler) answers(ctx context.Context, id replica.ID) bool {
	ctx, cancel := context.WithTimeout(ctx, peer.ProbeTimeout)
	defer cancel()
	conn, err := r.mesh.DialReplica(ctx, r.index, id)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// isReleased reports whether a node has had the time to pass its clients on, since the roster said that it leaves.
func (r *reconciler) isReleased(ctx context.Context, node string, version uint64) bool {
	if r.release.node != node {
		r.release = release{node: node, due: time.Now().Add(releaseTimeout)}
	}
	if !r.members.latest.Load().peer(node).Alive {
		return true
	}
	if !r.release.confirmed && r.readiness.ask(ctx, node, requirements{Roster: version}) == nil {
		r.release.confirmed, r.release.due = true, time.Now().Add(releaseGrace)
	}
	return time.Now().After(r.release.due)
}

// dismiss removes a server, or only takes its vote.
func (r *reconciler) dismiss(id replica.ID, follows bool, confirm func() error) error {
	if err := r.checkDispensable(id); err != nil {
		return err
	}
	if err := confirm(); err != nil {
		return err
	}
	change, what := r.replica().Remove, "removing a server"
	if follows {
		change, what = r.replica().Demote, "taking a server's vote"
	}
	r.log.Info(what, "server", id)
	if err := change(id); err != nil {
		return fmt.Errorf("%s, %s: %w", what, id, err)
	}
	return nil
}

// checkDispensable fails if the voters that would remain without a server could not commit even its removal.
func (r *reconciler) checkDispensable(id replica.ID) error {
	voters := slices.DeleteFunc(r.replica().Voters(), func(voter replica.ID) bool { return voter == id })
	present := slices.DeleteFunc(slices.Clone(voters), func(voter replica.ID) bool { return !r.inContact(voter) })
	if 2*len(present) <= len(voters) {
		return fmt.Errorf("without %s, only %d of %d voters would be in contact", id, len(present), len(voters))
	}
	return nil
}

// advance tells the roster that the step of a move is done. Only then does a node that is leaving delete its files.
func (r *reconciler) advance(ctx context.Context, p fsm.Placement) error {
	isDone := func() bool {
		switch {
		case p.Arriving != "":
			return len(r.votersOn(p.Arriving)) > 0
		case r.isMetadata():
			return len(r.votersOn(p.Leaving)) == 0
		}
		return len(r.serversOn(p.Leaving)) == 0
	}
	if !p.Moving() || !isDone() {
		return nil
	}
	return r.changes.change(ctx, func(next *fsm.Roster) error {
		// After the barrier the servers are committed, and were so while this roster was the latest.
		if err := r.Barrier(ctx); err != nil {
			return err
		}
		current := &next.Group(r.index).Placement
		if !r.IsLeader() || !isDone() || !reflect.DeepEqual(*current, p) {
			return errUnchanged
		}
		if *current = placement.Advance(p); !current.Moving() {
			r.log.Info("a move has ended", "holders", current.Holders)
		}
		return nil
	})
}

// arrivalBurst is how much of a replica that moves here is taken at once.
const arrivalBurst = 256 << 10

// paceArrival holds a replica that moves here to the node's share of the cluster's move-rate, unless its group has too few to survive a failure.
func (g *Group) paceArrival(ctx context.Context, bytes int) {
	if p := g.roster.Current().PlacementOf(g.index); p.Arriving != g.config.Name || len(p.Holders) < settings.DefaultReplicas {
		return
	}
	limiter := g.groups.arrivals
	limiter.SetLimit(rate.Limit(g.groups.placementSettings().MoveRate))
	for ; bytes > 0 && limiter.WaitN(ctx, min(bytes, arrivalBurst)) == nil; bytes -= arrivalBurst {
	}
}
