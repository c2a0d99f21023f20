// Package replica runs one Raft group's replica on one node: Raft, its files and the state machine,
// with group commit, forwarding to the leader, elections, checkpoints and catch-up. docs/replication.md
// describes the protocols.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/store"
)

var (
	// ErrUnavailable ends a proposal that surely was not committed.
	ErrUnavailable = errors.New("the group has no leader that this node can reach")
	// ErrUnknown ends a proposal that may be committed, now or later.
	ErrUnknown = errors.New("the group's leader did not confirm the request, which may or may not take effect")
	// ErrTooLarge ends a proposal over MaxCommandBytes.
	ErrTooLarge = errors.New("the request exceeds the 60 MiB that one Raft entry may hold")
	// ErrNotLeader refuses what only the leader can do.
	ErrNotLeader = raftadapter.ErrNotLeader
	// ErrDamaged reports damage to a file that this replica cannot do without. It names the file.
	ErrDamaged = raftstore.ErrDamaged

	errClosed = errors.New("the replica is closed")
)

const (
	raftDir                = "raft"
	defaultCheckpointBytes = 256 << 20
)

// Config configures a Replica.
type Config struct {
	// Dir is the group's folder, and Group its name in the log.
	Dir, Group string
	// Volume holds Dir; nil means the real disk.
	Volume disk.Volume
	// Dial connects to the Accept of another replica. ctx covers only the dial. It should fail
	// at once if it can: a refusal tells sooner than silence that a leader is gone.
	Dial func(ctx context.Context, target ID) (net.Conn, error)
	// SegmentBytes is the size of a CommitLog file; 0 means the store's default.
	SegmentBytes int64
	// CheckpointBytes is how much is applied between checkpoints; 0 means 256 MiB.
	CheckpointBytes int64
	// MaxLogFileBytes caps a file of the Raft log, the last of which always stays; 0 means 32 MiB.
	MaxLogFileBytes int64
	KeyIndex        bool
	Logger          *slog.Logger
	// OnChange is called when the leader, the configuration or Err has changed. It must not block.
	OnChange func()
	// OnSync, if set, hears how long each write of the Raft log took.
	OnSync func(time.Duration)
	// MayLead, if set, says why this node should not lead. While it does, the replica leaves the
	// leadership to any voter that can take it, and stamps no entry first; it still votes, follows and
	// forwards. It is asked before each entry, so it must be cheap and must not block.
	MayLead func() error
	// Disk, if set, says when room is short.
	Disk Disk
	// Pace, if set, may hold up each part of what the replica lacked when it first heard from a leader. What
	// was written since then is not paced, or a busy group could never be caught up with.
	Pace func(ctx context.Context, bytes int)
	// Watchdog is shared by the replicas on one disk; nil means one for this replica alone.
	Watchdog *Watchdog
	// Now is the clock that entries are stamped with; nil means time.Now.
	Now func() time.Time
}

// Replica is one member of a Raft group. Its methods are safe for concurrent use.
type Replica struct {
	config Config
	id     ID
	logger *slog.Logger
	log    *raftstore.Log
	files  *raftstore.Store
	raft   *raftadapter.Raft

	// ctx ends at Close or at the first failure. From then on nothing is sent.
	ctx      context.Context
	cancel   context.CancelFunc
	failure  atomic.Pointer[error]
	spawning sync.Mutex
	tasks    sync.WaitGroup
	close    func() error

	// lifecycle orders the writing and installing of checkpoints, and compaction.
	lifecycle  iosync.Mutex
	checkpoint atomic.Pointer[raftstore.Position] // of the stored one

	viewing sync.Mutex
	view    atomic.Pointer[view]
	changed loop.Signal

	machine  *machine
	proposer *proposer
	reader   *reader
	elector  *elector
	receiver receiver
	backlog  backlog
}

// Open starts the replica that Create made in config.Dir.
func Open(config Config) (*Replica, error) {
	r := &Replica{config: config.withDefaults(), changed: loop.NewSignal()}
	r.logger = r.config.Logger.With("group", config.Group)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	r.proposer, r.reader, r.elector = newProposer(r), newReader(r), newElector(r)
	r.view.Store(r.newView("", 0))
	files, checkpoint, err := raftstore.Open(r.config.storeOptions(r.fail))
	if err != nil {
		r.cancel()
		return nil, err
	}
	ballot, _ := files.Votes.Ballot()
	r.files, r.log, r.id = files, files.Log, ID(ballot.Server)
	if r.config.Disk.Short() {
		r.log.DropSpares()
	}
	if err := r.start(checkpoint); err != nil {
		r.cancel()
		return nil, errors.Join(err, files.Close())
	}
	for _, task := range []func(){r.watch, r.maintain, r.repair, r.proposer.run, r.reader.run, r.elector.run} {
		r.spawn(task)
	}
	return r, nil
}

func (c Config) withDefaults() Config {
	c.CheckpointBytes = cmp.Or(c.CheckpointBytes, defaultCheckpointBytes)
	c.SegmentBytes = cmp.Or(c.SegmentBytes, store.DefaultSegmentBytes)
	c.Logger, c.Disk = cmp.Or(c.Logger, slog.Default()), cmp.Or[Disk](c.Disk, unlimitedDisk{})
	c.Watchdog, c.Volume = cmp.Or(c.Watchdog, new(Watchdog)), cmp.Or[disk.Volume](c.Volume, disk.OS{})
	if c.OnChange == nil {
		c.OnChange = func() {}
	}
	if c.MayLead == nil {
		c.MayLead = func() error { return nil }
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

func (c Config) raftDir() string { return filepath.Join(c.Dir, raftDir) }

func (c Config) storeOptions(fail func(error)) raftstore.Options {
	segmentBytes := max(min(c.CheckpointBytes/8, cmp.Or(c.MaxLogFileBytes, 32<<20)), raftstore.MinSegmentBytes)
	synced := func(took time.Duration) {
		c.Watchdog.noteSync(took)
		c.Disk.Wrote()
		if c.OnSync != nil {
			c.OnSync(took)
		}
	}
	return raftstore.Options{Volume: c.Volume, Dir: c.raftDir(), SegmentBytes: int(segmentBytes), Fail: fail, OnSync: synced}
}

func (r *Replica) start(checkpoint raftstore.Checkpoint) error {
	options := store.Options{FS: r.config.Volume, Dir: r.config.Dir, SegmentBytes: r.config.SegmentBytes, KeyIndex: r.config.KeyIndex, Logger: r.logger}
	state, err := fsm.Open(options, checkpoint.State)
	if err != nil {
		return wrapDamage(err)
	}
	r.machine = newMachine(r, state, checkpoint.Position)
	r.checkpoint.Store(new(checkpoint.Position))
	r.raft = raftadapter.New(r.ctx, raftadapter.Config{
		ID: string(r.id), Log: r.log, Votes: r.files.Votes, Machine: r.machine, Transport: transport{r},
		Logger: r.logger, OnChange: r.changed.Notify, Fail: r.fail,
	})
	if err := r.raft.Start(); err != nil {
		return errors.Join(err, state.Close())
	}
	return nil
}

// wrapDamage makes damage to the CommitLog an ErrDamaged.
func wrapDamage(err error) error {
	if errors.Is(err, store.ErrCorrupt) && !errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// ID returns this replica's server id.
func (r *Replica) ID() ID { return r.id }

// FSM returns the state machine, which is the same for the Replica's life.
func (r *Replica) FSM() *fsm.FSM { return r.machine.fsm }

// Err returns the failure that has halted the replica, if any.
func (r *Replica) Err() error {
	if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail halts the replica. When it returns, nothing more is applied, sent or answered.
func (r *Replica) fail(err error) {
	err = wrapDamage(err)
	first := r.failure.CompareAndSwap(nil, &err)
	r.cancel()
	if first {
		r.logger.Error("the group has stopped on this node", "error", err)
	}
}

// Close stops the replica and, unless it has failed, writes a checkpoint.
func (r *Replica) Close() error { return r.close() }

func (r *Replica) shutDown() error {
	r.spawning.Lock()
	r.cancel()
	r.spawning.Unlock()
	r.tasks.Wait() // maintain has stopped Raft

	r.lifecycle.Lock()
	defer r.lifecycle.Unlock()
	var err error
	if r.Err() == nil {
		err = r.writeCheckpoint()
	}
	if err == nil && r.Err() == nil {
		err = r.compact()
	}
	return errors.Join(err, r.machine.fsm.Close(), r.files.Close())
}

// spawn runs a task that Close waits for, unless the replica has stopped.
func (r *Replica) spawn(task func()) (started bool) {
	r.spawning.Lock()
	defer r.spawning.Unlock()
	if started = r.ctx.Err() == nil; started {
		r.tasks.Go(task)
	}
	return started
}
