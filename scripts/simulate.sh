#!/usr/bin/env bash
# Runs many seeds of the simulation, and prints the failures and a count.
# Usage: scripts/simulate.sh [SEEDS [FIRST [PROCESSES]]]
set -euo pipefail
cd "$(dirname "$0")/.."
seeds=${1:-10000} first=${2:-1} processes=${3:-$(getconf _NPROCESSORS_ONLN)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go test -c -o "$work/simulation" ./simulation

# A process for each seed, since a panic in a node ends it.
run_seed() {
	local output
	if output=$("$1/simulation" -test.run '^TestSeeds$' -test.cpu 1 -first "$2" -seeds 1 2>&1); then
		echo "$2" >>"$1/clean"
	else
		printf 'seed %s:\n%s\n' "$2" "$(head -n 40 <<<"$output")"
	fi
}
export -f run_seed

: >"$work/clean"
seq "$first" $((first + seeds - 1)) | xargs -n 1 -P "$processes" bash -c 'run_seed "$@"' run_seed "$work"
clean=$(($(wc -l <"$work/clean")))
echo "$clean of $seeds seeds are clean, from seed $first, in $SECONDS s"
((clean == seeds))
