package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
)

// The errors of Propose and Barrier.
var (
	// ErrUnavailable means that the command surely was not committed.
	ErrUnavailable = replica.ErrUnavailable
	// ErrUnknown means that the command may have been committed, or may yet be.
	ErrUnknown = replica.ErrUnknown
	// ErrTooLarge refuses a command that no Raft entry can hold.
	ErrTooLarge = replica.ErrTooLarge
)

// Group is one Raft log and one broker name, as this node hosts it.
type Group struct {
	node  *Node
	index int
	name  string
	log   *slog.Logger

	current    atomic.Pointer[replica.Replica]
	pinnedTerm atomic.Uint64 // an operator chose this node to lead, up to this term
	marks      marks
	runOn      atomic.Pointer[runOn]

	mu     iosync.Mutex // held while the replica is replaced
	onOpen []func(*fsm.FSM)
	closed bool
}

// Name returns the broker name.
func (g *Group) Name() string { return g.name }

// Index returns the group's position in Node.Groups.
func (g *Group) Index() int { return g.index }

func (g *Group) replica() *replica.Replica { return g.current.Load() }

// FSM returns the local state. Call it each time, since a damaged replica is replaced by another.
func (g *Group) FSM() *fsm.FSM { return g.replica().FSM() }

// OnOpen calls opened now, and whenever the group's FSM is replaced.
func (g *Group) OnOpen(opened func(*fsm.FSM)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onOpen = append(g.onOpen, opened)
	opened(g.FSM())
}

// Leader returns the name of the node that leads, as far as this one knows.
func (g *Group) Leader() (node string, ok bool) {
	id, ok := g.replica().Leader()
	if !ok {
		return "", false
	}
	return id.Node(), true
}

func (g *Group) hasLeader() bool {
	_, ok := g.Leader()
	return ok
}

// IsLeader reports whether this node believes that it leads.
func (g *Group) IsLeader() bool { return g.replica().IsLeader() }

// Propose has a command committed, from any node, and never blocks. done runs exactly once and must
// not block. Commands proposed in sequence commit in that order. An election is waited out for
// 2.5 s; then the error is ErrUnavailable or ErrUnknown. A command above the cluster's feature level
// fails with fsm.ErrLevelTooLow.
func (g *Group) Propose(command []byte, done func(result []byte, err error)) {
	if needed := fsm.LevelOf(command); needed > 1 && needed > g.FSM().Level() {
		level := g.node.Level()
		if needed > level {
			done(nil, fsm.ErrLevelTooLow)
			return
		}
		// The group has yet to follow the cluster. Should this fail, the command is refused.
		g.replica().Propose(fsm.Encode(&fsm.RaiseLevel{To: level}), func([]byte, error) {})
	}
	g.replica().Propose(command, g.node.space.count(command, done))
}

// Barrier returns once the local FSM has applied all that was acknowledged anywhere before the call.
func (g *Group) Barrier(ctx context.Context) error {
	if err := g.checkFollowing(); err != nil {
		return err
	}
	return g.replica().Barrier(ctx)
}

// commit proposes a command, and returns its refusal or failure.
func (g *Group) commit(ctx context.Context, command fsm.Command) error {
	outcome := make(chan error, 1)
	g.Propose(fsm.Encode(command), func(result []byte, err error) {
		if err == nil {
			err = fsm.DecodeResult(result, nil)
		}
		outcome <- err
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// mayList reports whether the group has a server on the named node, or this replica cannot tell yet.
func (g *Group) mayList(node string) bool {
	servers := g.replica().Servers()
	return len(servers) == 0 || slices.ContainsFunc(servers, func(s replica.Server) bool { return s.ID.Node() == node })
}

// openGroups opens those groups of the roster that are not open yet.
func (n *Node) openGroups() error {
	listed := n.roster().Groups
	for index := len(n.Groups()); index < len(listed); index++ {
		name := listed[index].Name
		g := &Group{node: n, index: index, name: name, log: n.log.With("group", name)}
		if err := g.open(); err != nil {
			return fmt.Errorf("open %s: %w", name, err)
		}
		g.watchMarks()
		groups := append(slices.Clip(n.Groups()), g)
		n.groups.Store(&groups)
		n.loop((&steward{Group: g}).tend)
		n.announceChange()
	}
	return nil
}

// open opens the replica on disk. In place of one that is missing or damaged it opens an empty one.
func (g *Group) open() error {
	if err := g.build(); err != nil {
		return err
	}
	r, err := replica.Open(g.replicaConfig())
	if errors.Is(err, replica.ErrDamaged) {
		if err = g.startAfresh(err); err == nil {
			r, err = replica.Open(g.replicaConfig())
		}
	}
	if err != nil {
		return err
	}
	if err := fsm.CheckLevel(r.FSM().Level()); err != nil {
		return errors.Join(err, r.Close())
	}
	g.current.Store(r)
	return nil
}

// build creates the replica's folder if there is none. A founder does so as a voter only once:
// having voted or acknowledged anything, it could not remember it.
func (g *Group) build() error {
	dir := g.node.dir
	state := dir.State()
	exists, err := dir.HasGroup(g.index)
	switch {
	case err != nil || exists:
	case g.index < state.Built:
		if err = g.checkRefillable(fmt.Errorf("%s is missing", dir.Group(g.index))); err == nil {
			g.log.Warn("the group's folder is missing; copying it from the other nodes", "folder", dir.Group(g.index))
			err = g.createEmpty()
		}
	case slices.Contains(state.Roster.Groups[g.index].Founders, state.Seed):
		err = replica.Create(g.node.config.Host.Disk, dir.Group(g.index), replica.ID(state.Seed), firstVoters(state.Roster.Groups[g.index].Founders, g.index))
	default:
		err = g.createEmpty()
	}
	if err != nil || g.index < state.Built {
		return err
	}
	return dir.Update(func(s *datadir.State) error {
		s.Built = g.index + 1
		return nil
	})
}

// firstVoters rotates the founders by group, because the first of them stands for election first.
func firstVoters(founders []string, group int) []replica.ID {
	voters := make([]replica.ID, len(founders))
	for i := range voters {
		voters[i] = replica.ID(founders[(group+i)%len(founders)])
	}
	return voters
}

func (g *Group) createEmpty() error {
	return replica.Create(g.node.config.Host.Disk, g.node.dir.Group(g.index), replica.NewID(g.node.Name()), nil)
}

func (g *Group) checkRefillable(loss error) error {
	if len(g.node.roster().Nodes) == 1 {
		return fmt.Errorf("%w; no other node has a copy, so see `raftmq restore --help`", loss)
	}
	return nil
}

// startAfresh puts an empty replica in place of a damaged one. The leader then treats it as a new server.
func (g *Group) startAfresh(damage error) error {
	if err := g.checkRefillable(damage); err != nil {
		return err
	}
	aside, err := g.node.dir.SetAside(g.index)
	if err != nil {
		return errors.Join(damage, err)
	}
	g.log.Error("the replica is damaged; copying it again from the other nodes", "damage", damage, "kept", aside)
	return g.createEmpty()
}

// revive replaces a replica that has stopped: by an empty one if it met damage, and by itself, as
// at a restart, if it ran out of space and there is some now.
func (g *Group) revive() error {
	failure := g.replica().Err()
	damaged := errors.Is(failure, replica.ErrDamaged)
	if outOfSpace := errors.Is(failure, syscall.ENOSPC); !damaged && (!outOfSpace || !g.node.hasSpaceToRun()) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	_ = g.replica().Close() // it can only repeat the failure
	if damaged {
		if err := g.startAfresh(failure); err != nil {
			return err
		}
	}
	if err := g.open(); errors.Is(err, syscall.ENOSPC) && !damaged {
		return nil // the next round tries again
	} else if err != nil {
		return err
	}
	g.log.Info("the group runs again on this node")
	for _, opened := range g.onOpen {
		opened(g.FSM())
	}
	g.node.announceChange()
	return nil
}

func (g *Group) replicaConfig() replica.Config {
	n := g.node
	return replica.Config{
		Dir: n.dir.Group(g.index), Group: g.name, Logger: n.log, OnChange: n.announceChange, MayLead: n.impairment, Watchdog: &n.watchdog, Now: g.stamp,
		SegmentBytes: n.roster().SegmentBytes, CheckpointBytes: n.checkpointBytes(), MaxLogFileBytes: n.maxLogFileBytes(),
		KeyIndex: n.config.KeyIndex, Volume: n.config.Host.Disk, Disk: &n.space,
		OnSync: func(took time.Duration) {
			n.space.wrote()
			n.config.OnSync(g.name, took)
		},
		Dial: func(ctx context.Context, target replica.ID) (net.Conn, error) {
			return n.dialServer(ctx, g.index, target)
		},
	}
}

func (g *Group) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if err := g.replica().Close(); err != nil {
		return fmt.Errorf("close %s: %w", g.name, err)
	}
	return nil
}
