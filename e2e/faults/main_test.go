// Package faults tests `raftmq check` and `raftmq chaos`, and faults that those do not make: clocks
// that jump, crowds of idle clients, and with the tag root, partitions between network namespaces.
package faults

import (
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
