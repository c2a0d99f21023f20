#!/usr/bin/env bash
# Shows a failover on the compose cluster, in about a minute: it puts `raftmq check` on it, kills the
# first group's leader, starts that node again, and prints the verdict.
#
#   scripts/failover.sh [CHECK_FLAG...]
#
# It starts the cluster if that is not running, and leaves it running. It needs only Docker.
set -euo pipefail
[[ ${1:-} != -h && ${1:-} != --help ]] || { sed -n '2,7s/^# \{0,1\}//p' "$0" && exit; }
cd "$(dirname "$0")/.."

raftmq() { docker compose --progress quiet run --rm -T cli "$@"; }

[[ $(docker compose ps --quiet --status running | wc -l) -eq 3 ]] || docker compose up --build --detach --wait
leader=$(raftmq status --wait 2m | awk '$1 == "broker-a" && $3 == "leader" { print $2 }')

(
	sleep 10
	echo ">>> Killing $leader, the leader of broker-a"
	docker compose --progress quiet kill "$leader"
	sleep 10
	echo ">>> Starting $leader again"
	docker compose --progress quiet start "$leader"
) &
faults=$!
# However this ends, the node runs again.
trap 'kill "$faults" 2>/dev/null || true; docker compose --progress quiet start "$leader"' EXIT

raftmq check --replicas 3 --duration 35s "$@"
wait "$faults"
raftmq status --wait 2m
