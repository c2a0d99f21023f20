// Package freeport gives tests and chaos runs loopback ports that stay theirs while a
// server is stopped and started again, which a listener on port 0 cannot promise.
//
// The ports lie below every system's ephemeral range, so no outgoing connection
// takes them. They are dealt in slots. A test owns a slot while it listens on
// that slot's guard port, which the system frees even if the test is killed.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"syscall"
)

const (
	firstGuard = 19000
	firstPort  = 20000
	slotPorts  = 10
	slots      = 1000 // the last guard is 19999 and the last port 29999
)

// Test is the part of testing.TB that Block needs, so that the binary does not link that package.
type Test interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Block reserves ports until t ends.
func Block(t Test, n int) int {
	t.Helper()
	first, release, err := Reserve(n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return first
}

// Reserve returns the first of n consecutive ports of 127.0.0.1 that are free for
// both TCP and UDP. No other caller, in any process, gets them until they are released.
func Reserve(n int) (first int, release func(), err error) {
	need := (n + slotPorts - 1) / slotPorts
	if need < 1 || need > slots {
		return 0, nil, fmt.Errorf("asked for %d ports; ask for 1 to %d", n, slots*slotPorts)
	}
	starts := slots - need + 1
	// A random start makes it rare that a port is used again soon after its
	// release, when a finished test's clients may still be dialling it.
	offset := rand.IntN(starts)
	for i := range starts {
		slot := (offset + i) % starts
		port := firstPort + slot*slotPorts
		release, ok := listen(firstGuard+slot, need)
		if ok && unused(port, n) {
			return port, release, nil
		}
		release()
	}
	return 0, nil, fmt.Errorf("no %d consecutive ports are free from %d up", n, firstPort)
}

// listen takes n TCP ports. The caller calls release even if some were taken already.
func listen(first, n int) (release func(), ok bool) {
	var held []net.Listener
	for port := first; port < first+n; port++ {
		l, err := net.Listen("tcp", address(port))
		if err != nil {
			break
		}
		held = append(held, l)
	}
	return func() {
		for _, l := range held {
			_ = l.Close()
		}
	}, len(held) == n
}

func unused(first, n int) bool {
	// A child that is forked meanwhile would hold these sockets until its exec. Elsewhere than on
	// Linux, package net takes this lock itself.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	release, ok := listen(first, n)
	release()
	for port := first; ok && port < first+n; port++ {
		c, err := net.ListenPacket("udp", address(port))
		ok = err == nil && c.Close() == nil
	}
	return ok
}

func address(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
