#!/usr/bin/env bash
# Runs the tests under the race detector. It leaves out the packages that use the stock Go client,
# which has data races of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
packages=$(go list -f '{{.ImportPath}} {{join .TestImports " "}} {{join .XTestImports " "}}' ./... |
	grep -v -e '/e2e' -e '/examples/' -e 'rocketmq-client-go' | cut -d " " -f 1)
# shellcheck disable=SC2086 # one word for each package
CGO_ENABLED=1 go test -race "$@" $packages
