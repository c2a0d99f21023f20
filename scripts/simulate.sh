#!/usr/bin/env bash
# Runs many seeds of the simulation, and prints the failures and a count.
# Usage: scripts/simulate.sh [SEEDS [FIRST [PROCESSES]]]
set -euo pipefail
cd "$(dirname "$0")/.."
seeds=${1:-10000} first=${2:-1} processes=${3:-$(getconf _NPROCESSORS_ONLN)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go test -c -o "$work/simulation" ./simulation

# Each process takes a few seeds. A panic in a node ends it, and the rest of them then do not count as clean.
batch=20
run_batch() {
	local work=$1 count=$(($3 - $4 < $2 ? $3 - $4 : $2)) from=$4
	"$work/simulation" -test.run '^TestSeeds$' -test.v -test.timeout 30m -test.cpu 1 -first "$from" -seeds "$count" >"$work/$from" 2>&1 ||
		printf 'seeds from %s:\n%s\n' "$from" "$(grep -v -e '^=== RUN' -e '--- PASS' -e ' faults\. ' "$work/$from" | head -n 40)"
	grep -e '--- PASS: TestSeeds/' "$work/$from" >>"$work/clean" || true
}
export -f run_batch

: >"$work/clean"
seq "$first" "$batch" $((first + seeds - 1)) |
	xargs -n 1 -P "$processes" bash -c 'run_batch "$@"' run_batch "$work" "$batch" $((first + seeds))
clean=$(($(wc -l <"$work/clean")))
echo "$clean of $seeds seeds are clean, from seed $first, in $SECONDS s"
((clean == seeds))
