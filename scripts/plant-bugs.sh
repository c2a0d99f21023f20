#!/usr/bin/env bash
# Shows that the simulation can fail. Each patch in simulation/testdata/bugs puts a bug into a copy of
# the last commit, and seeds run until one finds it.
# Usage: scripts/plant-bugs.sh [MOST_SEEDS [FIRST [BUG...]]]
set -euo pipefail
cd "$(dirname "$0")/.."
most=${1:-2000} first=${2:-1} bugs=("${@:3}")
((${#bugs[@]})) || read -ra bugs <<<"$(basename -s .patch simulation/testdata/bugs/*.patch | xargs)"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive HEAD | tar -x -C "$work"
cd "$work"

missed=0
for bug in "${bugs[@]}"; do
	git apply "simulation/testdata/bugs/$bug.patch"
	go test -trimpath -c -o planted ./simulation
	git apply --reverse "simulation/testdata/bugs/$bug.patch"
	if ./planted -test.run '^TestSeeds$' -test.v -test.failfast -test.cpu 1 -first "$first" -seeds "$most" >output 2>&1; then
		echo "$bug: not found in $most seeds"
		missed=1
	else
		echo "$bug: found after $(grep -c '^=== RUN   TestSeeds/' output) seeds: $(grep -m 1 -o -E '[a-z][a-z ,'"'"']+ \([0-9]+ times\)|^panic: .*' output)"
		grep -m 1 'the trace is' output || true # a panic names none
	fi
done
exit "$missed"
