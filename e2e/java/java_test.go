//go:build java

// Package java runs the stock Java clients against real clusters. It needs a JDK
// of version 17 or later and Maven: go test -tags java ./e2e/java
package java

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// quickStart suits short runs on few cores.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m", "-Xss512k"}

var build = sync.OnceValue(func() error {
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", "compile",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath", "-Dmdep.outputFile=target/classpath")
	mvn.Env = append(os.Environ(), "MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" "+strings.Join(quickStart, " "))
	if out, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, out)
	}
	return nil
})

// classPath builds all Maven modules, once, and returns the class path of one.
func classPath(t *testing.T, module string) string {
	require.NoError(t, build())
	libraries, err := os.ReadFile(filepath.Join(module, "target", "classpath"))
	require.NoError(t, err)
	classes, err := filepath.Abs(filepath.Join(module, "target", "classes"))
	require.NoError(t, err)
	return classes + string(os.PathListSeparator) + string(libraries)
}

// java prepares a JVM whose clients use the cluster, and keep their logs and offsets in its folder.
func java(t *testing.T, c *harness.Cluster, classPath string, args ...string) *exec.Cmd {
	nameServers := strings.Join(c.NameServers(), ";")
	jvm := harness.Command(t, "java", slices.Concat(quickStart, []string{
		"-cp", classPath, "-Duser.home=" + c.Dir, "-Dfile.encoding=UTF-8",
		"-Drocketmq.namesrv.addr=" + nameServers, "-Drocketmq.name-server=" + nameServers,
		"-Drocketmq.client.logLevel=WARN", "-Drocketmq.log.level=WARN",
		"-Drocketmq.client.rebalance.waitInterval=2000", "-Drocketmq.client.rebalance.lockInterval=2000",
	}, args)...)
	jvm.Env = append(jvm.Env, "NAMESRV_ADDR="+nameServers)
	return jvm
}

// jvms bounds those that run at once. Starved of CPU as it starts, a client misses its own deadlines.
var jvms = make(chan struct{}, max(2, runtime.NumCPU()/2))

// run runs a JVM to its end and returns what it printed. Each time that it prints
// MIDDLE, run calls middle and then lets it go on, with the line that middle returns.
func run(t *testing.T, jvm *exec.Cmd, middle func() string) (output string) {
	jvms <- struct{}{}
	defer func() { <-jvms }()
	stdin, err := jvm.StdinPipe()
	require.NoError(t, err)
	stdout, err := jvm.StdoutPipe()
	require.NoError(t, err)
	jvm.Stderr = jvm.Stdout
	require.NoError(t, jvm.Start())
	defer time.AfterFunc(3*harness.Patience, func() { _ = jvm.Process.Kill() }).Stop()

	var all strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		fmt.Fprintln(&all, lines.Text())
		if lines.Text() == "MIDDLE" {
			fmt.Fprintln(stdin, middle())
		}
	}
	if err := jvm.Wait(); err != nil {
		t.Errorf("java: %v; its output ends:\n%s", err, harness.Tail(all.String(), 60))
	}
	return all.String()
}

// report turns the PASS and FAIL lines of a JVM into a subtest for each name.
func report(t *testing.T, output string, names []string) {
	require.NotEmpty(t, names)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			lines := regexp.MustCompile(`(?m)^(PASS|FAIL) `+name+` .*`).FindAllString(output, -1)
			t.Log(strings.Join(lines, "\n"))
			require.True(t, len(lines) == 1 && strings.HasPrefix(lines[0], "PASS"), "it did not pass")
		})
	}
}
