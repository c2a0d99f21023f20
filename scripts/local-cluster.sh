#!/usr/bin/env bash
# Runs three nodes on 127.0.0.1 until Ctrl-C.
#
#   scripts/local-cluster.sh [SERVE_FLAG...]
#
# DATA          folder for their data and logs, kept between runs (data/local-cluster)
# RAFTMQ        binary to run (built from this clone)
# NAMESRV_PORT  n1's name-server port (9876); the 6 ports on either side are taken too
# BROKER_PORT   n1's first broker port (10911); n2 adds 100 and n3 200
# GRPC_PORT     n1's gRPC port (8081); n2 adds 1 and n3 2. Unless it is set, a node whose port is taken has none
set -euo pipefail
[[ ${1:-} != -h && ${1:-} != --help ]] || { sed -n '2,10s/^# \{0,1\}//p' "$0" && exit; }

root=$(cd "$(dirname "$0")/.." && pwd)
data=${DATA:-$root/data/local-cluster}
namesrv=${NAMESRV_PORT:-9876}
broker=${BROKER_PORT:-10911}
mkdir -p "$data"
if [[ -z ${RAFTMQ:-} ]]; then
	RAFTMQ=$(cd "$data" && pwd)/raftmq
	go build -C "$root" -o "$RAFTMQ" ./cmd/raftmq
fi

stop() {
	local pid
	for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
	wait
}
trap stop EXIT
trap 'exit 0' INT TERM

join=127.0.0.1:$((namesrv - 5)),127.0.0.1:$((namesrv - 3)),127.0.0.1:$((namesrv - 1))
pids=() endpoint=()
for i in 0 1 2; do
	node=n$((i + 1))
	grpc=$((${GRPC_PORT:-8081} + i))
	if [[ -z ${GRPC_PORT:-} ]] && (: <>"/dev/tcp/127.0.0.1/$grpc") 2>/dev/null; then grpc=off; else endpoint+=("127.0.0.1:$grpc"); fi
	"$RAFTMQ" serve --id "$node" --data "$data/$node" --join "$join" --expect 3 \
		--namesrv-port $((namesrv + i)) --broker-port $((broker + 100 * i)) --http-port $((namesrv + 4 + i)) \
		--peer-port $((namesrv - 6 + 2 * i)) --gossip-port $((namesrv - 5 + 2 * i)) --grpc-port "$grpc" "$@" >>"$data/$node.log" 2>&1 &
	pids+=($!)
done

# Every node is watched, since one that fails to start leaves the others waiting for it.
for i in 0 1 2; do
	until "$RAFTMQ" probe --ready --wait 200ms "127.0.0.1:$((namesrv + 4 + i))" >/dev/null 2>&1; do
		for j in 0 1 2; do
			kill -0 "${pids[j]}" 2>/dev/null && continue
			echo "n$((j + 1)) did not start:" >&2
			tail -n 5 "$data/n$((j + 1)).log" >&2
			exit 1
		done
	done
done

for i in 0 1 2; do echo "n$((i + 1)) is process ${pids[i]}, with its log in $data/n$((i + 1)).log"; done
(IFS=";" && echo "The endpoints for gRPC clients: ${endpoint[*]:-none}")
echo "Ready; Ctrl-C stops all three. For clients:"
echo "export NAMESRV_ADDR='127.0.0.1:$namesrv;127.0.0.1:$((namesrv + 1));127.0.0.1:$((namesrv + 2))'"
wait
