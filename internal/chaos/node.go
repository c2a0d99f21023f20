package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A node's ports, counted from the first of its slot.
const (
	nameServerPort = iota
	httpPort
	peerPort
	gossipPort
	peerProxyPort
	gossipProxyPort
	brokerPort = 8
	slotPorts  = 10 * groups
)

// node is one `raftmq serve`, over all its starts.
type node struct {
	name, dir, log string
	firstPort      int
	command        []string

	process *os.Process // nil while the run means it to be down
	exited  chan error
	flipped bool     // so it may report damage
	removed bool     // so it may exit by itself
	ends    []string // those that the run did not cause
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func (n *node) address(port int) string { return address(n.firstPort + port) }

func (n *node) start() error {
	log, err := os.OpenFile(n.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(n.command[0], n.command[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RAFTMQ_") })
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, endWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	n.process, n.exited = cmd.Process, exited
	return nil
}

// alive reports whether the process runs, and notes it if that has ended by itself.
func (n *node) alive() bool {
	select {
	case err := <-n.exited:
		if !n.removed || err != nil {
			n.ends = append(n.ends, fmt.Sprintf("%s ended with %v; see %s", n.name, err, n.log))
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
		<-n.exited
		n.process = nil
	}
}
