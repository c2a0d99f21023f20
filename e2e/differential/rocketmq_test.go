//go:build java

package differential

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// server is one of the two that are compared: a name server and a broker named broker-a.
type server struct{ name, nameServer, broker string }

func startRaftmq(t *testing.T) server {
	node := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{ // as in resources/broker.conf
		"--delay-levels", "1s 1s 1s 1s 1h",
		"--transaction-timeout", "1s", "--transaction-check-interval", "1s", "--transaction-max-checks", "1000",
	}}).Nodes[0]
	return server{"raftmq", node.NameServerAddr(), node.BrokerAddr(0)}
}

var javaFlags = strings.Fields(`-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xmx512m -Xss512k -Djava.net.preferIPv4Stack=true
	--add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED --add-opens=java.base/jdk.internal.ref=ALL-UNNAMED`)

// launchRocketMQ starts a JVM that keeps all its files in a folder of the test.
func launchRocketMQ(t *testing.T) server {
	out, err := harness.Run(t, "mvn", "--batch-mode", "--quiet", "compile",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath", "-Dmdep.outputFile=target/classpath")
	require.NoError(t, err, out)
	libraries, err := os.ReadFile("target/classpath")
	require.NoError(t, err)

	dir, port := t.TempDir(), freeport.Block(t, 4) // the broker also takes its port minus 2
	s := server{"RocketMQ", fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", port+3)}
	settings := func(name, more string) string {
		fixed, err := os.ReadFile(filepath.Join("resources", name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), append(fixed, more...), 0o644))
		return filepath.Join(dir, name)
	}
	jvm := harness.Command(t, "java", append(javaFlags,
		"-Duser.home="+dir, "-Djava.io.tmpdir="+dir, "-Drocketmq.home.dir="+dir, "-Drocketmq.namesrv.addr="+s.nameServer,
		"-cp", "target/classes"+string(os.PathListSeparator)+string(libraries), "differential.RocketMQ",
		settings("namesrv.conf", fmt.Sprintf("listenPort=%d\n", port)),
		settings("broker.conf", fmt.Sprintf("listenPort=%d\nnamesrvAddr=%s\n", port+3, s.nameServer)))...)
	var printed strings.Builder
	jvm.Stdout, jvm.Stderr = &printed, &printed
	require.NoError(t, jvm.Start())
	t.Cleanup(func() {
		_ = jvm.Process.Kill() // it may have ended
		_ = jvm.Wait()         // before its folder is removed
		if t.Failed() {
			t.Log("RocketMQ printed:\n", harness.Tail(printed.String(), 30))
		}
	})
	return s
}

// awaitBroker waits until the broker has registered, which is the last step of its start.
func (s server) awaitBroker(t *testing.T) {
	harness.Eventually(t, s.name+" to start", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		conn, err := transport.Dial(ctx, s.nameServer, transport.DialOptions{})
		if err != nil {
			return err
		}
		defer conn.Close()
		route, err := conn.Call(ctx, harness.Request(protocol.GetRoute, harness.Fields{"topic": protocol.AutoCreateTopic}, nil))
		if err == nil && route.Code != protocol.Success {
			err = fmt.Errorf("no route: %s", route.Remark)
		}
		return err
	})
}
