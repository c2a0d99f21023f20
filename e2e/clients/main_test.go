// Package clients takes the stock Go client through the edges of each feature. The tests wait for
// the client's timers, so they need a tag: go test -tags heavy ./e2e/clients
package clients

import (
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
