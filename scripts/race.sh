#!/usr/bin/env bash
# Runs the tests under the race detector. It leaves out the packages that use the stock Go client,
# which has data races of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=1
tests=$(go list -test -f '{{.ImportPath}} {{join .Deps " "}} ' ./... | grep '^[^ ]*\.test ' |
	grep -v -e '^[^ ]*/e2e' -e '^[^ ]*/examples/' -e 'rocketmq-client-go')
packages() { grep "$@" ' testing/synctest ' <<<"$tests" | sed 's/\.test .*//'; }

# shellcheck disable=SC2046 # one word for each package
go test -race "$@" $(packages -v)
# Go 1.26 gives all timers of a synctest bubble one context in the detector, which crashes if two threads
# fire timers at once (golang/go#78156). On one thread the detector still finds unordered accesses.
# shellcheck disable=SC2046
go test -race -cpu 1 "$@" $(packages | sort -r) # so that the simulation, which takes longest, starts early
