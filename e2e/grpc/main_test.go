//go:build clients && linux

// Package grpc runs RocketMQ 5's stock gRPC clients against real clusters. It needs root, a JDK of version 17
// or later, Maven, Python and Node.js: go test -tags clients ./e2e/grpc
//
// Each client has a driver, a small program that does what the tests ask. So each scenario is written once.
package grpc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// clusterName resolves to the three nodes of a cluster with harness.Options.OneGRPCPort.
const clusterName = "raftmq.test"

// enterNamespace is run in new network and mount namespaces. Python's client learns its own address by aiming a
// socket at a public one, and here it finds only loopback.
const enterNamespace = `set -e
ip link set lo up
hosts=$(mktemp)
cat /etc/hosts >"$hosts"
printf '127.0.0.%s ` + clusterName + `\n' 1 2 3 >>"$hosts"
mount --bind "$hosts" /etc/hosts
rm "$hosts"
E2E_IN_NAMESPACE=1 exec "$@"`

// TestMain installs the clients, and then runs this binary again where it can reach nothing but itself.
func TestMain(m *testing.M) {
	if os.Getenv("E2E_IN_NAMESPACE") != "" {
		harness.Main(m)
		return
	}
	err := install()
	if err == nil {
		again := exec.Command("unshare", append([]string{"--net", "--mount", "sh", "-c", enterNamespace, "sh"}, os.Args...)...)
		again.Stdout, again.Stderr = os.Stdout, os.Stderr
		err = again.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func install() error {
	var installing errgroup.Group
	for dir, script := range map[string]string{
		"go":     "go mod download",
		"java":   "MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn --batch-mode --quiet compile org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath -Dmdep.outputFile=target/classpath",
		"python": "{ test -d target || python3 -m venv target; } && target/bin/pip install --quiet -r ../../../examples/python/requirements.txt",
		"node":   "npm install --no-package-lock --silent && cd ../../../examples/node && npm install --no-package-lock --silent",
	} {
		installing.Go(func() error {
			command := exec.Command("sh", "-c", script)
			command.Dir = dir
			if output, err := command.CombinedOutput(); err != nil {
				return errors.Join(fmt.Errorf("%s: %w", script, err), errors.New(string(output)))
			}
			return nil
		})
	}
	return installing.Wait()
}
