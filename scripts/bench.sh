#!/usr/bin/env bash
# Compares raftmq with its last release, RocketMQ and NATS JetStream, on ports 18000 to 18299. It takes
# about an hour and 15 GB, and needs Linux and a clone with its history. RocketMQ needs Java 17 and
# Maven. -h lists the flags.
#
#   scripts/bench.sh [-systems 'raftmq|NATS'] [-workloads 'sends|pop'] [-rounds 3] [-plot latency.svg]
#
# The data goes under TMPDIR, so point that at the disk that you want to measure.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

binaries=$(mktemp -d)
trap 'rm -rf "$binaries"' EXIT
go build -C "$root" -o "$binaries" ./cmd/raftmq
mkdir "$binaries/release"
git -C "$root" archive aa9b6e2 | tar -x -C "$binaries/release"
go build -C "$binaries/release" -buildvcs=false -o "$binaries/raftmq-release" ./cmd/raftmq
cp "$root/benchmark/java/Load.java" "$binaries"
go build -C "$root/benchmark" -o "$binaries" . github.com/nats-io/nats-server/v2
for release in dledger controller proxy; do
	mvn -q -B -f "$root/benchmark/rocketmq/$release" dependency:build-classpath -Dmdep.outputFile="$binaries/$release.classpath" ||
		echo "cannot fetch RocketMQ for $release; the other systems still run" >&2
done
"$binaries/benchmark" -binaries "$binaries" "$@"
