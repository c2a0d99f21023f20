//go:build java

package java

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

var (
	aclTopics = []string{"T", "U", protocol.TraceTopic, "%DLQ%g", "%DLQ%h", "%RETRY%g", "%RETRY%h"}
	aclGroups = []string{"g", "h", "TOOLS_CONSUMER"}
)

const aclPassword = "12345678"

// randomAccount writes an account of plain_acl.yml, with its keys in any order.
func randomAccount(random *rand.Rand, name string) string {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	permission := func() string {
		return pick("DENY", "PUB", "SUB", "SUB", "PUB|SUB", "SUB|PUB", pick("ANY", "sub", "PUB | SUB"))
	}
	list := func(names []string) string {
		var grants []string
		for range random.IntN(2) * random.IntN(5) {
			grants = append(grants, fmt.Sprintf(`"%s%s=%s"`, pick(names...), pick("", "", "", "", " ", "*"), permission()))
		}
		return "[" + strings.Join(grants, ", ") + "]"
	}
	lines := []string{
		pick("admin: true", "admin: false", ""), "topicPerms: " + list(aclTopics), "groupPerms: " + list(aclGroups),
		pick("defaultTopicPerm: "+permission(), "defaultTopicPerm: "+permission(), ""), pick("defaultGroupPerm: SUB", "defaultGroupPerm: "+permission(), ""),
	}
	random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return fmt.Sprintf("- accessKey: %s\n  secretKey: %s\n  %s\n", name, aclPassword, strings.Join(lines, "\n  "))
}

// aclQuestion is a request. RocketMQ 4.9 checks no right for some codes, and those must go as the code that they are like.
type aclQuestion struct {
	code, like int
	fields     harness.Fields
	body       string
}

// aclQuestions lack what a request needs beyond its rights, so few change anything.
func aclQuestions() (questions []aclQuestion) {
	add := func(fields harness.Fields, body string, like int, others ...int) {
		for _, code := range append(others, like) {
			questions = append(questions, aclQuestion{code, like, fields, body})
		}
	}
	for _, code := range []int{protocol.PutTopic, protocol.DeleteTopic, protocol.UpdateBrokerConfig, protocol.PutConsumerGroup, protocol.DeleteConsumerGroup} {
		add(nil, "", code)
	}
	for _, topic := range aclTopics {
		// For a send to a retry topic RocketMQ goes by the group that the sender says it is.
		sender := strings.TrimPrefix(topic, protocol.RetryTopicPrefix)
		add(harness.Fields{"topic": topic, "group": sender}, "", protocol.SendMessage)
		add(harness.Fields{"b": topic, "a": sender}, "", protocol.SendMessageV2, protocol.SendBatchMessage)
		add(harness.Fields{"topic": topic}, "", protocol.QueryMessage)
		for _, group := range aclGroups {
			both := harness.Fields{"topic": topic, "consumerGroup": group}
			add(both, "", protocol.PullMessage, protocol.LitePullMessage, protocol.PopMessage, protocol.QueryConsumerOffset)
			add(harness.Fields{"topic": topic, "consumerGroup": group, "queueId": 9999, "commitOffset": 0}, "", protocol.UpdateConsumerOffset)
			add(nil, fmt.Sprintf(`{"consumerDataSet":[{"groupName":%q,"subscriptionDataSet":[{"topic":%q}]}]}`, group, topic), protocol.Heartbeat)
		}
	}
	for _, group := range aclGroups {
		add(harness.Fields{"group": group}, "", protocol.SendMessageBack)
		add(harness.Fields{"consumerGroup": group, "clientID": "c"}, "", protocol.UnregisterClient)
		add(harness.Fields{"consumerGroup": group}, "", protocol.GetConsumerList)
	}
	return questions
}

func (q aclQuestion) signed(code int, user string) *transport.Command {
	request := harness.Request(code, q.fields, []byte(q.body))
	transport.Sign(request, user, aclPassword)
	return request
}

// askRocketMQ returns "allowed", or the denial, for each request of each user in turn.
func askRocketMQ(t *testing.T, c *harness.Cluster, users []string, questions []aclQuestion) (decisions []string) {
	var requests []map[string]any
	for _, user := range users {
		for _, q := range questions {
			request, fields := q.signed(q.like, user), map[string]string{}
			for _, field := range request.Fields {
				fields[field.Key] = field.Value
			}
			requests = append(requests, map[string]any{"code": request.Code, "fields": fields, "body": request.Body})
		}
	}
	text, err := json.Marshal(requests)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "requests.json"), text, 0o600))
	output := run(t, java(t, c, classPath(t, "v4"), "e2e.AclOracle", c.Dir), nil)
	for _, match := range regexp.MustCompile(`(?m)^DECISION (.*)`).FindAllStringSubmatch(output, -1) {
		require.Regexp(t, `^(allowed|No default permission|Need admin permission)`, match[1])
		decisions = append(decisions, match[1])
	}
	require.Len(t, decisions, len(requests))
	return decisions
}

func TestImportedUsersGetTheDecisionsOfRocketMQ49(t *testing.T) {
	t.Parallel()
	secret := harness.NewKeys(t).Secret
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--acl", "--secret-file", secret}})
	n, random := c.Nodes[0], rand.New(rand.NewPCG(1, 2))
	var users, accounts []string
	for i := range 60 {
		users = append(users, fmt.Sprint("account", i))
		accounts = append(accounts, randomAccount(random, users[i]))
	}
	file := filepath.Join(c.Dir, "conf", "plain_acl.yml")
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(t, os.WriteFile(file, []byte("accounts:\n"+strings.Join(accounts, "")), 0o600))
	output, err := harness.CLI(t, "user", "import", file, "-n", n.NameServerAddr(), "--secret-file", secret, "--timeout", "1m")
	require.NoError(t, err, output)

	questions, allowed := aclQuestions(), 0
	decisions := askRocketMQ(t, c, users, questions)
	for i, theirs := range decisions {
		user, q := i/len(questions), questions[i%len(questions)]
		ours := n.Broker(0).Ask(q.signed(q.code, users[user]))
		denied := strings.Contains(ours.Remark, "lacks the right") || strings.Contains(ours.Remark, "is no administrator")
		require.Equal(t, theirs != "allowed", denied, "%+v\n%sRocketMQ: %s\nraftmq: %s", q, accounts[user], theirs, ours.Remark)
		if !denied {
			allowed++
		}
	}
	t.Logf("%d decisions agree, of which %d allow", len(decisions), allowed)
}
