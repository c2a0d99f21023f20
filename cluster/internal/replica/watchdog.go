package replica

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	// probeInterval paces the probes of a disk that gives no cause for one.
	probeInterval = time.Second
	// A probe that has taken suspectAfter is compared with new ones on the other voters. If they end,
	// and it goes on for confirmAfter more, the disk hangs.
	suspectAfter = 700 * time.Millisecond
	confirmAfter = 300 * time.Millisecond
	// stalledAfter is when a disk is reported although no majority has a better one.
	stalledAfter = 5 * time.Second

	// A disk earns a strike for each second in which its syncs take slowSync, and slowFactor times as
	// long as a majority's, and loses one for each other second. It is slow from slowStrikes until it has none.
	slowSync    = 40 * time.Millisecond
	slowFactor  = 4
	slowStrikes = 5
	maxStrikes  = 15
)

var (
	errDiskHangs   = errors.New("its disk hangs: a write has not ended, while the other nodes' disks work")
	errDiskStalled = fmt.Errorf("its disk hangs: a write has not ended in %v", stalledAfter)
	errDiskHung    = errors.New("its disk hung a moment ago")
)

// Watchdog judges the disk that a node's replicas share, by comparing it with the other voters'. So
// when all disks are slow or stalled together, no leadership moves. The zero value is ready.
type Watchdog struct {
	hangs   atomic.Bool // and a majority's disks work
	stalled atomic.Bool // whatever the others do
	slow    atomic.Pointer[error]

	checking iosync.Mutex // held by the replica that checks the disk
	strikes  int

	mu       sync.Mutex
	due      time.Time
	syncs    int           // of the Raft logs, in this period
	spent    time.Duration // on those
	longest  time.Duration // for which one was seen to be unfinished
	syncTime time.Duration // how long a sync took, in the last period
	probing  chan struct{} // closed when the probe under way ends; nil if there is none
	askers   []*Replica    // those that came to check the disk while another did
}

// Err returns what is wrong with the disk, or nil. It never blocks.
func (w *Watchdog) Err() error {
	if !w.Hangs() && w.stalled.Load() {
		return errDiskStalled
	}
	return w.worseThanOthers()
}

// Hangs reports whether the disk hangs while a majority of the voters could go on without it.
func (w *Watchdog) Hangs() bool { return w.hangs.Load() }

// Stuck reports whether the disk hangs, whatever the others do. Whoever reads the FSM may then wait for it too.
func (w *Watchdog) Stuck() bool { return w.Hangs() || w.stalled.Load() }

// worseThanOthers is Err, but only if others are better off.
func (w *Watchdog) worseThanOthers() error {
	if w.Hangs() {
		return errDiskHangs
	}
	if slow := w.slow.Load(); slow != nil {
		return *slow
	}
	return nil
}

func (w *Watchdog) noteSync(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.syncs++
	w.spent += took
}

// watchDisk runs at each tick, and starts a check if one is due or this replica waits for the disk.
func (r *Replica) watchDisk(now time.Time) {
	w, writing := r.config.Watchdog, r.log.Writing(now)
	applying := r.machine.applying.Load()
	waits := writing > tick/2 || applying > r.machine.applied.Load() && applying == r.machine.lastSeen
	r.machine.lastSeen = applying

	w.mu.Lock()
	w.longest = max(w.longest, writing)
	due := now.After(w.due)
	w.mu.Unlock()
	// Nobody could take over from a sole voter, so its disk may rest while it is idle.
	if waits || due && (len(r.Voters()) > 1 || w.slow.Load() != nil) {
		r.spawn(func() { r.checkDisk(waits) })
	}
}

func (r *Replica) checkDisk(urgent bool) {
	w := r.config.Watchdog
	if !w.checking.TryLock() {
		w.addAsker(r)
		return
	}
	defer w.checking.Unlock()
	defer w.clearAskers()
	before, began := w.Err(), time.Now()
	due := w.claimDueCheck(began)
	if !due && !urgent {
		return
	}
	r.awaitProbe(began)
	stuck := w.Stuck()
	if w.Hangs() {
		w.strikes = min(w.strikes+slowStrikes, maxStrikes) // so that a disk which hangs now and then does not lead
		w.slow.Store(&errDiskHung)
	} else if due {
		r.scoreSyncTime(w.endPeriod(time.Since(began)))
	}
	w.hangs.Store(false)
	w.stalled.Store(false)
	if stuck || (before == nil) != (w.Err() == nil) {
		r.reportDisk()
	}
}

func (w *Watchdog) claimDueCheck(now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := now.After(w.due)
	if due {
		w.due = now.Add(probeInterval - tick/2)
	}
	return due
}

// awaitProbe returns when a probe of the disk has ended. Meanwhile it finds out whether the disk hangs.
func (r *Replica) awaitProbe(began time.Time) {
	w, ended := r.config.Watchdog, r.probeDisk()
	lasts := func(d time.Duration) bool {
		_ = ended.Sleep(r.ctx, d)
		select {
		case <-ended:
			return false
		default:
			return r.ctx.Err() == nil
		}
	}
	for asker := r; lasts(suspectAfter); {
		if w.Hangs() {
			continue
		}
		others, known := asker.othersSyncTime()
		if !known {
			asker = w.askerAfter(asker)
		}
		patience := max(confirmAfter, slowFactor*others)
		switch {
		case !lasts(min(patience, probeInterval)): // then it asks again, since a long time may be of a hang that has ended
			return
		case known && time.Since(began) > patience:
			w.hangs.Store(true)
			r.reportDisk()
		case time.Since(began) > stalledAfter && !w.stalled.Swap(true):
			r.reportDisk()
		}
	}
}

func (w *Watchdog) addAsker(r *Replica) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.askers, r) {
		w.askers = append(w.askers, r)
	}
}

// askerAfter has the replicas take turns to ask their voters. One group may have lost its majority, or
// have moved on to voters that a replica whose disk hangs cannot learn of.
func (w *Watchdog) askerAfter(r *Replica) *Replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.askers) == 0 {
		return r
	}
	return w.askers[(slices.Index(w.askers, r)+1)%len(w.askers)]
}

func (w *Watchdog) clearAskers() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.askers = nil
}

// reportDisk acts before it logs, since the log may be on the same disk.
func (r *Replica) reportDisk() {
	r.changed.Notify()
	r.config.OnChange()
	if err := r.config.Watchdog.Err(); err != nil {
		r.config.Logger.Warn("this node is impaired", "reason", err)
	} else {
		r.config.Logger.Info("the disk keeps up again")
	}
}

// endPeriod ends a period, and returns how long a sync took in it.
func (w *Watchdog) endPeriod(probe time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.syncTime = max(probe, w.longest, w.spent/time.Duration(max(w.syncs, 1)))
	w.syncs, w.spent, w.longest = 0, 0, 0
	return w.syncTime
}

// scoreSyncTime gives or takes a strike. A disk that is slow has to do twice as well to lose one.
func (r *Replica) scoreSyncTime(own time.Duration) {
	w := r.config.Watchdog
	judged := own
	if w.slow.Load() != nil {
		judged *= 2
	}
	var others time.Duration
	slower := judged >= slowSync
	if slower {
		others, slower = r.othersSyncTime()
	}
	if !slower || judged < slowFactor*others {
		if w.strikes = max(w.strikes-1, 0); w.strikes == 0 {
			w.slow.Store(nil)
		}
	} else if w.strikes = min(w.strikes+1, maxStrikes); w.strikes >= slowStrikes {
		w.slow.Store(new(fmt.Errorf("its disk is slow, or it is short of CPU: a sync takes %v, and %v on the other nodes",
			own.Round(time.Millisecond), others.Round(100*time.Microsecond))))
	}
}

// probeDisk returns a channel that is closed when a synced write has ended, or failed. One is under way at most.
func (r *Replica) probeDisk() loop.Signal {
	w := r.config.Watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.probing != nil {
		return w.probing
	}
	ended := make(chan struct{})
	started := r.spawn(func() {
		r.files.Probe()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.probing = nil
		close(ended)
	})
	if started {
		w.probing = ended
	}
	return ended
}

// measureDisk answers another voter's othersSyncTime.
func (r *Replica) measureDisk() (*syncTime, error) {
	w := r.config.Watchdog
	var began time.Time
	// The first may have begun before the question, and so says nothing of now.
	for range 2 {
		began = time.Now()
		select {
		case <-r.probeDisk():
		case <-time.After(callTimeout):
			return nil, errDiskStalled
		case <-r.ctx.Done():
			return nil, errClosed
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return &syncTime{Sync: max(time.Since(began), w.syncTime)}, nil
}

// othersSyncTime returns the time within which a majority of the voters, this one apart, can sync now.
func (r *Replica) othersSyncTime() (longest time.Duration, known bool) {
	voters := r.Voters()
	needed := len(voters)/2 + 1
	for answer := range callAll[syncTime](r.ctx, r, voters, kindSyncTime, link.Empty{}) {
		if longest, needed = max(longest, answer.Sync), needed-1; needed == 0 {
			return longest, true
		}
	}
	return 0, false
}
