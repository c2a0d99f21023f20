//go:build java

package java

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func TestLookups4(t *testing.T) { testLookups(t, "v4") }
func TestLookups5(t *testing.T) { testLookups(t, "v5") }

// parcel is the receipt of a message whose key is also its tag.
type parcel struct{ key, uniqueKey, offsetID, handle string }

func sendParcel(conn *harness.Conn, key string, properties record.Properties) parcel {
	request := harness.SendRequest("parcels", 0, "", "body-"+key)
	request.Fields.Add("properties", string(properties.With(record.PropKeys, key).With(record.PropTags, key)))
	sent := conn.Do(request).Fields
	return parcel{key, sent.Get("transactionId"), sent.Get("msgId"), sent.Get("recallHandle")}
}

func decide(t *testing.T, conn *harness.Conn, half parcel, verdict int32) {
	_, offset, err := record.ParseOffsetID(half.offsetID)
	require.NoError(t, err)
	conn.Do(harness.Request(protocol.EndTransaction, harness.Fields{"producerGroup": "p", "commitLogOffset": offset, "commitOrRollback": verdict}, nil))
}

// sendParcels returns receipts, each with a pattern of what mqadmin must say of its message.
func sendParcels(t *testing.T, conn *harness.Conn) map[parcel]string {
	timer := record.Properties("").With(record.PropTimerDelaySec, "3600")
	half := record.Properties("").With(record.PropTransaction, "true").With(record.PropProducerGroup, "p")
	recalled, rolledBack, committed := sendParcel(conn, "recalled", timer), sendParcel(conn, "rolled-back", half), sendParcel(conn, "committed", half)
	conn.Do(harness.Request(protocol.RecallMessage, harness.Fields{"topic": "parcels", "recallHandle": recalled.handle}, nil))
	decide(t, conn, rolledBack, record.TransactionRollback)
	decide(t, conn, committed, record.TransactionCommit)
	const consumed, unseen = `trackType=CONSUMED,`, `.*trackType=NOT_CONSUME_YET`
	return map[parcel]string{
		sendParcel(conn, "unwanted", ""): `trackType=CONSUMED_BUT_FILTERED`,
		sendParcel(conn, "paid", ""):     consumed,
		committed:                        consumed,
		sendParcel(conn, "fired", timer.With(record.PropTimerDelaySec, "1")): consumed,
		sendParcel(conn, "delayed", timer):                                   `RAFTMQ_STATE=delayed` + unseen,
		sendParcel(conn, "undecided", half):                                  `RAFTMQ_STATE=undecided` + unseen,
		recalled:                                                             `RAFTMQ_STATE=recalled` + unseen,
		rolledBack:                                                           `RAFTMQ_STATE=rolled-back` + unseen,
	}
}

func testLookups(t *testing.T, module string) {
	t.Parallel()
	classes := classPath(t, module)
	c := harness.Start(t, harness.Options{Groups: 1, Flags: []string{"--topics", "parcels:1", "--transaction-timeout", "1h"}})
	first, second := c.Nodes[2], c.Nodes[0]
	c.MakeLeader(0, first)
	parcels := sendParcels(t, first.Broker(0))
	c.MakeLeader(0, second)
	goclient.Consume(t, c.NameServers()[:2], goclient.Subscription{Group: "post", Topic: "parcels", Tags: "paid || committed || fired"})

	jvms <- struct{}{}
	defer func() { <-jvms }()
	m := startMqadmin(t, c, classes, "-Drocketmq.namesrv.addr="+second.NameServerAddr())
	m.await("consumerProgress -g post", `parcels +broker-a +0 +4 +4 `)
	byID := map[string]string{"v4": "queryMsgById -i ", "v5": "queryMsgById -t parcels -i "}[module]
	var paid parcel
	for p, pattern := range parcels {
		m.expect("queryMsgByKey -t parcels -k "+p.key, p.uniqueKey)
		m.expect("queryMsgByUniqueKey -t parcels -i "+p.uniqueKey, fmt.Sprintf(`Keys: +\[%s\].*%s`, p.key, pattern))
		m.expect(byID+p.offsetID, fmt.Sprintf(`Keys: +\[%s\].*%s`, p.key, pattern))
		if p.key == "paid" {
			paid = p
		}
	}
	m.expect("queryMsgByOffset -t parcels -b broker-a -i 0 -o 0", `\[committed\].*trackType=CONSUMED,`)
	m.expect("queryCq -b "+second.BrokerAddr(0)+" -t parcels -q 0 -i 0 -c 1 -g post", `"tagsSet":\[[^]]*"paid"`)

	first.Kill() // whose address is in every offset id
	m.expect("queryMsgByUniqueKey -t parcels -i "+paid.offsetID, `Keys: +\[paid\].*`+paid.uniqueKey+`.*trackType=CONSUMED,`)
	if module == "v5" { // version 4 asks only the host in the id
		m.expect(byID+paid.offsetID, `Keys: +\[paid\].*trackType=CONSUMED,`)
	}
}

// startMqadmin starts the tool alone, for a cluster without access control.
func startMqadmin(t *testing.T, c *harness.Cluster, classes string, properties ...string) *mqadmin {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "logback_tools.xml"), []byte(`<configuration><root level="OFF"/></configuration>`), 0o600))
	jvm := java(t, c, classes, append(properties, "e2e.Admin")...)
	jvm.Env, jvm.Dir = append(jvm.Env, "ROCKETMQ_HOME="+home), home
	input, err := jvm.StdinPipe()
	require.NoError(t, err)
	output, err := jvm.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, jvm.Start())
	t.Cleanup(func() {
		_ = input.Close()
		_ = jvm.Wait()
	})
	m := &mqadmin{t, input, bufio.NewScanner(output), strings.NewReplacer()}
	m.output.Buffer(nil, 1<<20)
	return m
}
