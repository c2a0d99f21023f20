#!/usr/bin/env bash
# Restarts every node in turn, without failing a send.
#
#   scripts/rolling-restart.sh ssh {} sudo systemctl restart raftmq
#
# The arguments are the command that restarts one node, with {} for its name. Each node is drained
# first, and the next waits until it has caught up. The script stops at the first thing that fails.
#
# NAMESRV_ADDR        the name servers; list more than one
# RAFTMQ_SECRET_FILE  the cluster secret, if there is one
# RAFTMQ              the binary to use here (raftmq)
# WAIT                how long a node may take to catch up (10m)
set -euo pipefail
usage() { sed -n '2,12s/^# \{0,1\}//p' "$0"; }
[[ ${1:-} != -h && ${1:-} != --help ]] || { usage && exit; }
[[ $* == *'{}'* ]] || { usage >&2 && exit 2; }

raftmq=${RAFTMQ:-raftmq}
placeholder='{}'

# A node that is briefly behind is no reason to give up, but one that is down is.
status=$("$raftmq" status --wait 10s) || { echo "No node was restarted." >&2 && exit 1; }
nodes=$(awk '$2 == "ready" { print $1, $3 }' <<<"$status")

node=
trap '[[ -z $node ]] || echo "Stopped at $node. If it is still draining: raftmq node drain --cancel $node --node $peer" >&2' EXIT
while read -r node peer <&3; do
	echo "Draining $node"
	"$raftmq" node drain "$node" --node "$peer"
	"${@//$placeholder/$node}"
	# A node drains until it is restarted, so this also proves that the command did its job.
	"$raftmq" status --wait "${WAIT:-10m}" >/dev/null
	echo "$node is back and has caught up"
done 3<<<"$nodes"
