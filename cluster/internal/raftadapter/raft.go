// Package raftadapter runs hashicorp/raft for one replica, and is the only package that knows that
// library's habits. DESIGN.md lists them. A comment that relies on one gives its name in [brackets].
package raftadapter

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	// timeout is the library's heartbeat, election and lease timeout. It is long, to ride out a stall
	// of the whole machine: the replica finds a lost leader much sooner, and calls Campaign.
	timeout = 2 * time.Second
	// idleAppendInterval only has to bring the commit index to a follower that has restarted: the
	// replica itself tells the others of commits [CommitWaitsForAppend].
	idleAppendInterval = time.Second
	// maxAppendEntries is a count of headers. appendBytes bounds the data.
	maxAppendEntries = 128
)

var (
	// ErrNotLeader refuses what only the leader can do.
	ErrNotLeader = errors.New("this node does not lead the group")
	// ErrBlocked refuses a request that would have to wait for a disk that hangs.
	ErrBlocked = errors.New("the group's Raft is waiting for the disk on this node")

	errStopped = errors.New("the group's Raft is not running on this node")
)

// Config connects a Raft to the rest of its replica.
type Config struct {
	ID        string
	Log       *raftstore.Log
	Votes     *raftstore.Votes
	Machine   Machine
	Transport Transport
	Logger    *slog.Logger
	// OnChange is called when Leader or Servers may have changed. It must not block.
	OnChange func()
	// Fail is told why an entry could not be applied, or a Restart has failed. It must end New's context.
	Fail func(error)
}

// Machine is given each committed entry once, in order, and only when it is on this replica's disk.
type Machine interface {
	Apply(index, term uint64, data []byte) error
	// Configure applies a change of the membership.
	Configure(at raftstore.Position)
	// Applied returns the position of the last applied entry. It is called only while the library is stopped.
	Applied() raftstore.Position
	// Checkpointed returns the position of the stored checkpoint.
	Checkpointed() *raftstore.Position
}

// Raft is one replica's part in the Raft protocol. Its methods are safe for concurrent use.
type Raft struct {
	config Config
	ctx    context.Context

	restarting iosync.Mutex
	current    atomic.Pointer[instance]
	unstored   atomic.Pointer[leaderTerm] // a term that a hung disk keeps the library from entering

	appending iosync.Mutex
	offered   atomic.Pointer[byte] // the first byte of the entry that the library has yet to take
	taken     loop.Signal
}

// instance is one run of the library. It is also that run's transport and state machine.
type instance struct {
	*Raft
	lib       *raft.Raft
	ctx       context.Context
	cancel    context.CancelFunc
	stopped   chan struct{} // closed when ctx ends
	rpcs      chan raft.RPC
	heartbeat func(raft.RPC)
}

// New returns a Raft that answers nothing more once ctx has ended. Call Start before any other method.
func New(ctx context.Context, config Config) *Raft {
	return &Raft{config: config, ctx: ctx, taken: loop.NewSignal()}
}

// Start starts the library as a follower, at the entry that the machine has reached [StartAtSnapshot].
func (r *Raft) Start() (err error) {
	in := &instance{Raft: r, stopped: make(chan struct{}), rpcs: make(chan raft.RPC)}
	in.ctx, in.cancel = context.WithCancel(r.ctx)
	context.AfterFunc(in.ctx, func() { close(in.stopped) })
	log, votes := &logStore{Log: r.config.Log, r: r}, &voteStore{Votes: r.config.Votes}
	snapshots := snapshotStore{start: r.config.Machine.Applied(), machine: r.config.Machine}
	in.lib, err = raft.NewRaft(libraryConfig(r.config.ID, r.config.Logger), in, log, votes, snapshots, in)
	if err != nil {
		in.cancel()
		return err
	}
	in.lib.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) { // [Observer]
		case raft.LeaderObservation, raft.RaftState, raft.PeerObservation:
			r.config.OnChange()
		}
		return false
	}))
	r.current.Store(in)
	r.config.OnChange()
	return nil
}

func libraryConfig(id string, logger *slog.Logger) *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            raft.ServerID(id),
		HeartbeatTimeout:   timeout,
		ElectionTimeout:    timeout,
		LeaderLeaseTimeout: timeout,
		CommitTimeout:      idleAppendInterval,
		MaxAppendEntries:   maxAppendEntries,
		BatchApplyCh:       true,
		Logger:             newLogger(logger),
		NoLegacyTelemetry:  true,
		// The replica takes, restores and compacts behind checkpoints itself, by bytes.
		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         time.Hour,
		SnapshotThreshold:        math.MaxUint64,
	}
}

// Stop returns once the library has ceased to touch the stores and the machine. End New's context first.
func (r *Raft) Stop() {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	r.current.Load().stop()
}

func (in *instance) stop() {
	in.cancel()
	in.config.OnChange()          // so that the Transport ends its calls [ShutdownWaits]
	_ = in.lib.Shutdown().Error() // always nil
}

// Restart stops the library, runs step, and starts the library again. It is how a checkpoint is
// installed, which the library cannot do safely [SnapshotErasesLog] [SnapshotKeepsConflict].
// After an error it stays stopped.
func (r *Raft) Restart(step func() error) error {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	r.current.Load().stop()
	if r.ctx.Err() != nil {
		return errStopped
	}
	err := step()
	if err == nil {
		err = r.Start()
	}
	if err != nil {
		r.config.Fail(err)
	}
	return err
}

// Campaign makes this replica stand for election now [TimeoutNow]. A candidate would first wait out the
// election that has failed [CandidateWaits], so it is restarted, which makes it a follower.
func (r *Raft) Campaign() error {
	if r.current.Load().lib.State() == raft.Candidate {
		if err := r.Restart(func() error { return nil }); err != nil {
			return err
		}
	}
	_, err := call[raft.TimeoutNowResponse](r.current.Load(), &raft.TimeoutNowRequest{RPCHeader: header(r.config.ID)})
	return err
}

// await waits for a future, or for the instance to stop. The library may then never resolve the future,
// and gives it no ShutdownCh of its own [FutureOutlivesShutdown].
func (in *instance) await(future raft.Future) error {
	if v := reflect.ValueOf(future); v.Kind() == reflect.Pointer {
		v.Elem().FieldByName("ShutdownCh").Set(reflect.ValueOf(in.stopped))
	}
	switch err := future.Error(); {
	case errors.Is(err, raft.ErrNotLeader):
		return ErrNotLeader
	case errors.Is(err, raft.ErrRaftShutdown):
		return errStopped
	default:
		return err
	}
}
