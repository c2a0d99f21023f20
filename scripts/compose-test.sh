#!/usr/bin/env bash
# Tests the Dockerfile and docker-compose.yml on a real engine, with the stock Go clients.
# It uses a compose project of its own and removes it, but needs the published ports free.
set -euo pipefail
cd "$(dirname "$0")/.."

export COMPOSE_PROJECT_NAME=raftmq-test-$$ RAFTMQ_TOPICS=orders:3
network=${COMPOSE_PROJECT_NAME}_default
squatter=${COMPOSE_PROJECT_NAME}_squatter
image=raftmq:local
work=$(mktemp -d)

cleanup() {
	local status=$?
	((status == 0)) || docker compose logs --tail 30 >&2 || true
	docker compose down --volumes >/dev/null 2>&1 || true
	docker network rm "$squatter" >/dev/null 2>&1 || true
	rm -rf "$work"
}
trap cleanup EXIT

step() { echo "--- $* (at $SECONDS s)"; }
fail() { echo "FAIL: $*" >&2 && exit 1; }
of_node() { docker inspect --format "$2" "$(docker compose ps --quiet "$1")"; }
address() { of_node "$1" '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}'; }
secret_sum() { docker compose cp n1:/secret/cluster "$work/secret" 2>/dev/null && cksum <"$work/secret"; }

up() {
	docker compose up --detach --wait --wait-timeout 180 "$@"
	docker compose exec -T n1 raftmq status --wait 2m
}

# The host cannot resolve the service names, so it gets by only on published ports.
on_host() { "$work/host-client" '127.0.0.1:9876;127.0.0.1:9877;127.0.0.1:9878' orders "$@"; }
in_container() {
	docker run --rm --no-healthcheck --network "$network" --volume "$work/client:/client:ro" --entrypoint /client \
		"$image" 'http://n1:9876;http://n2:9876;http://n3:9876' orders "$@"
}

# from_both ARGUMENT... runs a client on the host and one in a container at the same time.
from_both() {
	on_host "${@/WHERE/host}" &
	in_container "${@/WHERE/container}"
	wait $!
}

# The stock gRPC client sends and receives through either access point of docker-compose.yml.
over_grpc() {
	"$work/host-grpc-client" '127.0.0.1:8081;127.0.0.1:8082;127.0.0.1:8083' "host-$1" &
	docker run --rm --no-healthcheck --network "$network" --volume "$work/grpc-client:/client:ro" --entrypoint /client "$image" raftmq:8081 "container-$1"
	wait $!
}

step "build and start"
for program in client:composeclient grpc-client:composegrpc; do
	go build -o "$work/host-${program%:*}" "./e2e/internal/${program#*:}"
	CGO_ENABLED=0 GOOS=linux GOARCH=$(docker version --format '{{.Server.Arch}}') go build -o "$work/${program%:*}" "./e2e/internal/${program#*:}"
done
up --build

step "the image is small and not root, and ports are on loopback"
size=$(docker image inspect --format '{{.Size}}' "$image")
echo "image: $size bytes"
((size < 30000000)) || fail "the image is over 30 MB"
for node in n1 n2 n3; do
	[[ $(of_node $node '{{.Config.User}}') == [1-9]* ]] || fail "$node runs as root"
	hosts=$(of_node $node '{{range .NetworkSettings.Ports}}{{range .}}{{println .HostIp}}{{end}}{{end}}' | sort -u | xargs)
	[[ $hosts == 127.0.0.1 ]] || fail "$node publishes ports on '$hosts'"
done

step "the declared topic exists before any send"
docker compose exec -T n2 raftmq consume orders

step "clients on the host and in a container get each other's messages"
from_both send WHERE
from_both expect host container
over_grpc whole

step "two nodes go on when the third is killed"
docker compose kill n3
docker compose exec -T n1 raftmq status >/dev/null 2>&1 && fail "status did not notice the loss of n3"
from_both send WHERE-degraded
over_grpc degraded

step "down and up keeps every message, although the addresses change"
old_address=$(address n1)
old_secret=$(secret_sum)
subnet=$(docker network inspect --format '{{(index .IPAM.Config 0).Subnet}}' "$network")
docker compose down
docker network create --subnet "$subnet" "$squatter" >/dev/null
up
echo "n1 moved from $old_address to $(address n1)"
[[ $(address n1) != "$old_address" ]] || fail "the addresses did not change"
[[ $(secret_sum) == "$old_secret" ]] || fail "the secret changed"
from_both send WHERE-again
from_both expect host container host-degraded container-degraded host-again container-again

step "the failover demonstration passes, and heals the cluster"
scripts/failover.sh --duration 25s | tee "$work/failover"
grep -q '^>>> Killing n[1-3]' "$work/failover" || fail "it killed no node"
grep -q '^PASS' "$work/failover" || fail "it gave no verdict"

step "passed"
