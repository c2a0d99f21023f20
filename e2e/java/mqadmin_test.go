//go:build java

package java

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// mqadmin is the real tool, on a cluster that enforces access control and TLS.
type mqadmin struct {
	t      *testing.T
	input  io.Writer
	output *bufio.Scanner
	words  *strings.Replacer
}

func (m *mqadmin) run(command string) string {
	_, err := fmt.Fprintln(m.input, m.words.Replace(command))
	require.NoError(m.t, err)
	var text strings.Builder
	for m.output.Scan() && m.output.Text() != "DONE" {
		fmt.Fprintln(&text, m.output.Text())
	}
	return text.String()
}

// expect runs a command and requires a pattern in its output, and no exception unless the pattern names one.
func (m *mqadmin) expect(command, pattern string) (groups []string) {
	m.t.Helper()
	output := m.run(command)
	groups = regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(output)
	if groups == nil || strings.Contains(output, "Exception:") && !strings.Contains(pattern, "Exception") {
		m.t.Errorf("mqadmin %s lacks %q, or failed:\n%.2500s", command, pattern, output)
	}
	return append(groups, "", "", "")
}

// await repeats a command until its output has a pattern.
func (m *mqadmin) await(command, pattern string) {
	m.t.Helper()
	harness.Eventually(m.t, command, func() error {
		if output := m.run(command); !regexp.MustCompile("(?s)" + pattern).MatchString(output) {
			return fmt.Errorf("%.2500s", output)
		}
		return nil
	})
}

func TestMqadmin4(t *testing.T) { testMqadmin(t, "v4") }

// Version 5 uses each broker's port minus 2, as the dashboard does.
func TestMqadmin5(t *testing.T) {
	testMqadmin(t, "v5", "-Dcom.rocketmq.sendMessageWithVIPChannel=true")
}

func testMqadmin(t *testing.T, module string, properties ...string) {
	t.Parallel()
	classes, keys := classPath(t, module), harness.NewKeys(t)
	c := harness.Start(t, harness.Options{Groups: 2, Flags: keys.Secured("--topics", "orders:2")})
	n, home := c.Nodes[0], t.TempDir()
	shop := keys.CreateUser(c, "shop", "--topic", "orders=pub,sub", "--topic", "RMQ_SYS_TRACE_TOPIC=pub", "--group", "billing")
	for name, text := range map[string]string{
		"conf/logback_tools.xml": `<configuration><root level="OFF"/></configuration>`,
		"conf/tools.yml":         "accessKey: cluster\nsecretKey: " + harness.Secret,
		"topics.json":            `[{"topicName":"listed","readQueueNums":5,"writeQueueNums":5,"attributes":{"+retention":"2h"}}]`,
		"groups.json":            `[{"groupName":"listed","retryMaxTimes":4}]`,
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(home, "conf"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}

	jvms <- struct{}{}
	defer func() { <-jvms }()
	jvm := java(t, c, classes, append(properties, "-Dtls.enable=true", "e2e.Admin", shop.Password)...)
	jvm.Env, jvm.Dir = append(jvm.Env, "ROCKETMQ_HOME="+home), home
	input, err := jvm.StdinPipe()
	require.NoError(t, err)
	output, err := jvm.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, jvm.Start())
	m := &mqadmin{t, input, bufio.NewScanner(output), strings.NewReplacer("BROKER", c.Nodes[1].BrokerAddr(0), "-c .", "-c DefaultCluster")}
	m.output.Buffer(nil, 1<<20)

	m.topics()
	m.clientsAndMessages(module)
	m.consumerGroups()
	m.storedSettings(module, home)
	m.brokers()
	require.Equal(t, "10d\n", keys.Must(n, "config", "get", "retention"))
	if module == "v5" {
		m.version5()
	}
	require.NoError(t, input.Close())
	require.NoError(t, jvm.Wait())
}

func (m *mqadmin) topics() {
	m.expect("updateTopic -c . -t made -r 3 -w 3", "success.*success")
	m.expect("updateTopicPerm -c . -t made -p 4", "from 6 to 4")
	m.expect("topicRoute -t made", `"perm":4,\s*"readQueueNums":3`)
	m.expect("topicClusterList -t made", "DefaultCluster")
	m.expect("topicList", "made\n")
	m.expect("topicStatus -t made", `broker-a +2 +0 +0.*broker-b +2 +0 +0`)
	m.expect("deleteTopic -c . -t made", "success.*success")
	m.expect("topicRoute -t made", "Exception.*does not exist")
}

func (m *mqadmin) clientsAndMessages(module string) {
	m.await("producerConnection -g checkout -t orders", `@producer +127.0.0.1:\d+ +JAVA`)
	m.expect("producer -b BROKER", "checkout.*@producer")
	m.await("consumerConnection -g billing", "@consumer")
	client := m.expect("consumerConnection -g billing", `(\S+@consumer) +127.0.0.1:\d+ +JAVA.*orders +\*.*CLUSTERING`)[1]
	m.await("consumerStatus -g billing -i "+client, `Consumer Offset.*orders +broker-a +0`)
	m.await("consumerProgress -g billing", `orders +broker-b +1 +[1-9]\d* +[1-9].*Consume TPS: \d*\.?0*[1-9]`)

	m.await("consumerProgress -g billing", `orders +broker-a +0 +[1-9]\d* +[1-9]`)
	id := m.expect("queryMsgByKey -t orders -k order-0", `\n(\w{32,}) +\d +\d`)[1]
	m.await("queryMsgByUniqueKey -t orders -i "+id, `\[order-0\].*CommitLog Offset.*consumerGroup=billing, trackType=CONSUMED`)
	m.await("queryMsgTraceById -i "+id, `Pub +checkout.*Sub +billing`)
	m.expect("sendMessage -t orders -p by-hand -k manual -b broker-a -i 1", `broker-a +1 +SEND_OK`)
	offsetID := m.expect("queryMsgByOffset -t orders -b broker-a -i 0 -o 0", `OffsetID: +(\w+).*Tags: +\[paid\]`)[1]
	m.expect(map[string]string{"v4": "queryMsgById -i ", "v5": "queryMsgById -t orders -i "}[module]+offsetID, `Queue Offset: +0\n.*consumerGroup=billing`)
	m.expect("queryMsgByUniqueKey -t orders -i "+id+" -g billing -d "+client, "CR_SUCCESS")
	m.expect("consumeMessage -t orders -b broker-a -i 0 -o 0 -c 1", `BODY: body-\d`)
	m.expect("printMsg -t orders", "BODY: by-hand")
	m.expect("queryCq -b BROKER -t orders -q 0 -i 0 -c 1", `min: 0.*physicOffset=\d+, physicSize=[1-9]\d+, tagsCode=3433164`)
	m.await("statsAll -t orders", `orders +billing +\d+ +\d*\.?0*[1-9]\d* +[\d.]+ +[1-9]`)
	m.expect("brokerConsumeStats -b BROKER", `orders +billing +broker-a +1 +[1-9].*Diff Total: \d`)
	m.expect("topicList -c", `DefaultCluster +orders +billing`)
}

func (m *mqadmin) consumerGroups() {
	m.expect("updateSubGroup -c . -g made -r 3", "success.*success")
	m.expect("getConsumerConfig -g made", `retryMaxTimes *= *3`)
	m.expect("cloneGroupOffset -s billing -d made -t orders", "success")
	m.expect("consumerProgress -g made", `orders +broker-a +0 +[1-9]\d* +[1-9]`)
	m.expect("resetOffsetByTime -g made -t orders -s 0", `broker-a +\d +0 `)
	m.expect("consumerProgress -g made", `orders +broker-a +0 +[1-9]\d* +0 `)
	m.expect("skipAccumulatedMessage -g made -t orders", `broker-a +\d +[1-9]`)
	m.expect("resetOffsetByTime -g billing -t orders -s 0", `broker-a +\d +0 `)
	m.expect("exportMetadata -c . -f .", "success")
	m.expect("deleteSubGroup -c . -g made", "success")
	m.expect("consumerProgress", `billing +1 `)
}

func (m *mqadmin) brokers() {
	m.await("clusterList", `DefaultCluster +broker-a +0 +127.0.0.1:\d+ +raftmq +\d*\.?0*[1-9]`)
	m.expect("clusterList -m", `broker-a +\d+ +\d+ +\d+ +\d+`)
	m.expect("brokerStatus -b BROKER", `commitLogMaxOffset *: [1-9].*msgPutTotalTodayNow *: [1-9]`)
	m.expect("getBrokerConfig -b BROKER", `maxMessageSize *= *4194304`)
	m.expect("updateBrokerConfig -b BROKER -k maxMessageSize -v 2097152", "success")
	m.expect("updateBrokerConfig -c . -k fileReservedTime -v 240", "success.*success")
	m.expect("updateBrokerConfig -b BROKER -k maxMessageSize -v 1", "Exception.*use 1KiB to 15MiB")
	m.expect("getBrokerConfig -b BROKER", `maxMessageSize *= *2097152`)
	m.expect("getBrokerConfig -c .", `fileReservedTime *= *240\b.*fileReservedTime *= *240\b`)
	m.expect("deleteKvConfig -s s -k a", "success")
	m.expect("getNamesrvConfig", `node *= *n2`)
	for command, reason := range map[string]string{
		"updateBrokerConfig -b BROKER -k a -v b": "cannot be changed here",
		"updateNamesrvConfig -k a -v b":          "no settings of its own",
		"wipeWritePerm -b broker-a":              "raftmq node drain",
		"addWritePerm -b broker-a":               "raftmq node drain",
		"cleanExpiredCQ -b BROKER":               "by itself",
		"cleanUnusedTopic -b BROKER":             "by itself",
		"deleteExpiredCommitLog -b BROKER":       "by itself",
	} {
		m.expect(command, "Exception.*"+reason)
	}
}

func (m *mqadmin) version5() {
	m.expect("updateTopicList -c . -f topics.json", "success")
	m.expect("topicRoute -t listed", `"readQueueNums":5`)
	m.expect("updateSubGroupList -c . -f groups.json", "success")
	m.expect("getConsumerConfig -g listed", `retryMaxTimes *= *4`)
	m.expect("setConsumeMode -c . -t listed -g listed -m POP", "success")
	m.expect("createUser -c . -u alice -p 12345678", "success")
	m.expect("createAcl -c . -s User:alice -r Topic:a*,Group:g -a Sub -d Allow", "success")
	m.expect("updateAcl -c . -s User:alice -r Topic:a* -a Pub -d Deny", "success")
	m.expect("getAcl -c . -s User:alice", `Group:g +\[Sub\] +\[\] +Allow.*Topic:a\* +\[Pub\] +\[\] +Deny`)
	m.expect("updateUser -c . -u alice -t Super", "success")
	m.expect("getUser -c . -u alice", `alice +\(hidden\) +Super +enable`)
	m.expect("deleteAcl -c . -s User:alice", "success")
	m.expect("listAcl -c .", `User:shop +Custom +Topic:orders +\[Pub, Sub\]`)
	m.expect("deleteUser -c . -u alice", "success")
	m.expect("listUser -c .", `#UserStatus *\nshop `)
}
