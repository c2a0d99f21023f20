// Package e2e tests real raftmq processes with stock RocketMQ clients; docs/testing.md describes it.
package e2e

import (
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
