package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/tools/faultclock"
)

// A node's ports, counted from the first of its slot.
const (
	nameServerPort = iota
	httpPort
	peerPort
	gossipPort
	peerProxyPort
	gossipProxyPort
	grpcPort   = 7
	brokerPort = 8
	slotPorts  = 10 * groups
)

// node is one `raftmq serve`, over all its starts.
type node struct {
	name, dir, log string
	firstPort      int
	command        []string
	flags          []string // those that differ from the other nodes'

	disk     *disk // nil if its data is in an ordinary folder
	ownClock bool
	shift    time.Duration
	clock    *faultclock.Clock // of the latest start

	process *os.Process // nil while the run means it to be down
	exited  chan error
	flipped bool     // so it may report damage
	removed bool     // so it may exit by itself
	crashes []string // those that the run did not cause
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func (n *node) address(port int) string { return address(n.firstPort + port) }

func (n *node) start() error {
	log, err := os.OpenFile(n.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(n.command[0], slices.Concat(n.command[1:], n.flags)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RAFTMQ_") })
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, endWithParent()
	if n.clock.Close(); n.ownClock {
		n.clock, err = faultclock.Start(cmd, n.shift)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	n.process, n.exited = cmd.Process, exited
	return nil
}

// start starts those of the nodes that are down.
func start(nodes []*node) (err error) {
	for _, n := range nodes {
		if !n.alive() {
			err = errors.Join(err, n.start())
		}
	}
	return err
}

func (n *node) signal(signal os.Signal) error {
	if !n.alive() {
		return nil
	}
	return n.process.Signal(signal)
}

// shiftClock holds for later starts too.
func (n *node) shiftClock(by time.Duration) error {
	if n.shift = by; !n.alive() {
		return nil
	}
	return n.clock.Shift(by)
}

// alive reports whether the process runs, and notes it if that has ended by itself.
func (n *node) alive() bool {
	select {
	case err := <-n.exited:
		if !n.removed || err != nil {
			n.crashes = append(n.crashes, fmt.Sprintf("%s ended with %v; see %s", n.name, err, n.log))
		}
		n.process = nil
	default:
	}
	return n.process != nil
}

func (n *node) kill() { n.end(os.Kill) }

func (n *node) end(signal os.Signal) {
	if n.alive() {
		_ = n.process.Signal(signal) // it may have just ended
		_ = n.process.Signal(resumeSignal)
		_ = n.disk.setFrozen(false) // a write that waits for the disk outlasts SIGKILL
		<-n.exited
		n.process = nil
	}
}

// release frees what a node that is down still holds. With keep, its data is copied off its disk first.
func (n *node) release(keep bool) (err error) {
	n.clock.Close()
	if n.disk == nil {
		return nil
	}
	if keep {
		err = os.CopyFS(strings.TrimSuffix(n.disk.mount, diskSuffix), os.DirFS(n.dir))
	}
	return errors.Join(err, n.disk.close())
}
