// Package freeport gives tests loopback ports that stay theirs while a server
// is stopped and started again, which a listener on port 0 cannot promise.
//
// The ports lie below every system's ephemeral range, so no outgoing connection
// takes them. They are dealt in slots. A test owns a slot while it listens on
// that slot's guard port, which the system frees even if the test is killed.
package freeport

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

const (
	firstGuard = 19000
	firstPort  = 20000
	slotPorts  = 10
	slots      = 1000 // the last guard is 19999 and the last port 29999
)

// Block returns the first of n consecutive ports of 127.0.0.1 that are free for
// both TCP and UDP. No other caller, in any process, gets them until t ends.
func Block(t testing.TB, n int) int {
	t.Helper()
	need := (n + slotPorts - 1) / slotPorts
	if need < 1 || need > slots {
		t.Fatalf("freeport: asked for %d ports; ask for 1 to %d", n, slots*slotPorts)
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
			t.Cleanup(release)
			return port
		}
		release()
	}
	t.Fatalf("freeport: no %d consecutive ports are free from %d up", n, firstPort)
	return 0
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
