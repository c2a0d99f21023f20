//go:build browser

package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const markup = `<img src=x onerror="document.title='taken'"><b>bold</b>`

func TestConsoleShowsAStuckConsumerAndRedrivesWhileANodeIsDown(t *testing.T) {
	c := harness.Start(t, harness.Options{Flags: []string{"--topics", "orders:1"}})
	n, conn := c.Nodes[0], c.Nodes[0].Broker(0)
	conn.Send("orders", 0, "", "poison")
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "billing", Topic: "orders", Handle: func(context.Context, *primitive.MessageExt) consumer.ConsumeResult {
		<-t.Context().Done()
		return consumer.ConsumeSuccess
	}})
	send := harness.SendRequest("orders", 0, "", markup)
	send.Fields.Add("properties", string(record.Properties("").With(record.PropTags, markup).With(record.PropKeys, "order-17").With(markup, markup)))
	_, offset, err := record.ParseOffsetID(conn.Do(send).Fields.Get("msgId"))
	require.NoError(t, err)
	conn.Do(harness.Request(protocol.SendMessageBack, harness.Fields{"group": "billing", "originTopic": "orders", "offset": offset, "delayLevel": -1}, nil))
	var many []object
	for i := range 1000 {
		many = append(many, object{"topicName": fmt.Sprintf("topic%%|%04d", i), "readQueueNums": 4, "writeQueueNums": 4, "perm": 6})
	}
	body, _ := json.Marshal(object{"topicConfigList": many})
	conn.Do(harness.Request(protocol.PutTopics, nil, body))

	b := openBrowser(t)
	b.open("http://" + n.HTTPAddr())
	b.await(`DefaultCluster\s+healthy.*broker-a.*leader.*broker-c\s+can lose 1.*_metadata.*Nodes.*n3\s+ready\s+3.*Messages a second.*Consumer lag`)
	b.click("Topics")
	b.await(`The first 200 of 1,001`)
	b.enter("Filter by name", "0999")
	b.screenshot("topics")
	b.click("topic%|0999")
	b.await(`topic%\|0999.*broker-a/3`)

	b.click("Messages")
	b.enter("Topic", "orders")
	b.enter("Leave empty for the newest", "order-17")
	b.click("Search")
	b.use("//summary", "click", object{})
	b.await(regexp.QuoteMeta(markup) + `.*Offset id`)
	require.EqualValues(t, 0, b.evaluate(`document.querySelectorAll("main img, main b").length`))
	b.screenshot("messages")

	c.Nodes[2].Kill()
	b.click("Overview")
	b.await(`degraded.*n3: unreachable.*billing.*stuck or behind in 1 queue: offset 0 of orders broker-a/0`)
	b.screenshot("overview")
	b.click("billing")
	b.await(`Members.*GO.*Dead letters.*order-17`)
	b.screenshot("group")
	b.click("Redrive")
	b.await(`Redrove 1 of 1.*None is waiting`)
	require.Equal(t, []string{markup}, harness.Bodies(conn.ReadQueue("%RETRY%billing", 0)))
	require.Empty(t, b.evaluate(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`))

	n.Kill()
	b.await(`This node does not answer.*billing`)
}

func TestConsoleShowsStatesReasonsAndOlderMatches(t *testing.T) {
	n := harness.Start(t, harness.Options{Nodes: 1, Groups: 2, Flags: []string{"--topics", "orders:1"}}).Nodes[0]
	send := func(group int, topic, body string, properties record.Properties) {
		request := harness.SendRequest(topic, 0, "", body)
		request.Fields.Add("properties", string(properties.With(record.PropKeys, "k")))
		n.Broker(group).Do(request)
	}
	for i := range 25 {
		send(0, "orders", fmt.Sprint("old-", i, "."), "")
	}
	send(1, "orders", "waits", record.Properties("").With(record.PropTimerDelaySec, "3600"))
	n.Broker(0).CommitOffset("billing", "orders", 0, 1)
	n.Broker(0).PutTopic("%DLQ%billing", 1)
	send(0, "%DLQ%billing", "stray", record.Properties("").With(record.PropDeadLetterReason, "members disagree"))

	b := openBrowser(t)
	b.open("http://" + n.HTTPAddr())
	b.click("Messages")
	b.enter("Topic", "orders")
	b.enter("Leave empty for the newest", "k")
	b.click("Search")
	b.await(`delayed until 20.*waits.*old-6\.\s+More exist than these 20`)
	b.click("Show older")
	b.await(`waits.*old-6\..*old-0\.\s*$`)
	b.open("http://" + n.HTTPAddr() + "/#/groups/billing")
	b.await(`Dead letters.*members disagree.*stray`)
}

func TestConsoleOfANodeWithoutAGroupShowsZonesAndMessages(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: 4, PerZone: 2, Groups: 1, Flags: []string{"--topics", "orders:1"}})
	c.AwaitPlaced()
	bare := c.Without(0)[0]
	bare.Broker(0).Send("orders", 0, "", "relayed")
	output, err := bare.Admin("cluster", "pause")
	require.NoError(t, err, output)

	b := openBrowser(t)
	b.open("http://" + bare.HTTPAddr())
	b.await(`Moves are paused.*broker-a\s+can lose 1, but not zone rack-\d.*Nodes.*` + bare.Name + `\s+rack-\d\s+ready\s+0\s`)
	b.click("Messages")
	b.enter("Topic", "orders")
	b.click("Search")
	b.await(`relayed`)
}

func TestConsoleIsClosedToAForeignPage(t *testing.T) {
	n := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<p>foreign") }))
	defer foreign.Close()
	b, topics := openBrowser(t), "http://"+n.HTTPAddr()+"/api/v1/topics"
	b.open(foreign.URL)
	require.Equal(t, "blocked", b.evaluate(fmt.Sprintf(`fetch(%q).then(r => r.text(), () => "blocked")`, topics)))
	create := fmt.Sprintf(`fetch(%q, {method: "POST", mode: "no-cors"}).then(() => {}, () => {})`, topics+"/planted")
	b.evaluate(create)
	_, planted := n.NameServer().Route("planted")
	require.False(t, planted)

	b.open(strings.Replace(topics, "127.0.0.1", "rebound.example", 1))
	b.await("this node is not known as")

	b.open("http://" + n.HTTPAddr())
	b.evaluate(create)
	_, planted = n.NameServer().Route("planted")
	require.True(t, planted, "the console's own page may")
}

func TestConsoleSignsInWithAPassword(t *testing.T) {
	keys := harness.NewKeys(t)
	n := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--acl", "--secret-file", keys.Secret}}).Nodes[0]
	b := openBrowser(t)
	b.open("http://cluster:" + harness.Secret + "@" + n.HTTPAddr())
	b.await(`DefaultCluster\s+healthy`)
}
