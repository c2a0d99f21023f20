package replica

import (
	"crypto/rand"
	"strings"
)

// ID names a Raft server, as "<node name>/<random>", and is its Raft address too. A replica that
// has lost its data takes a new one.
type ID string

// NewID returns a fresh ID on the named node.
func NewID(node string) ID { return ID(node + "/" + strings.ToLower(rand.Text()[:12])) }

// Node returns the name of the node that the server is on.
func (id ID) Node() string {
	if i := strings.LastIndexByte(string(id), '/'); i >= 0 {
		return string(id[:i])
	}
	return string(id)
}
