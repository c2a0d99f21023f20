// Package membership tests founding, growing, shrinking, upgrading and recovering a cluster of real processes.
package membership

import (
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
