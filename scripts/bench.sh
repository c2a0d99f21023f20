#!/usr/bin/env bash
# Compares raftmq's send rate with NATS JetStream's, on loopback ports 18000 to 18299.
#
#   scripts/bench.sh [-in-flight 512] [-rounds 5] [-duration 5s]
#
# The data goes under TMPDIR, so point that at the disk that you want to measure.
set -euo pipefail
cd "$(dirname "$0")/.."

binaries=$(mktemp -d)
trap 'rm -rf "$binaries"' EXIT
go build -o "$binaries" ./cmd/raftmq
go build -C benchmark -o "$binaries" . github.com/nats-io/nats-server/v2
"$binaries/benchmark" -binaries "$binaries" "$@"
