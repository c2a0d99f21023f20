package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
	"github.com/raftmq/raftmq/tools/client"
)

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func TestTopicsGroupsAndMessagesAcrossGroups(t *testing.T) {
	t.Parallel()
	settings := servertest.Settings(t)
	settings.Groups = 2
	node := servertest.Start(t, settings)
	raftmq := against(t, node)
	const topic = "a%b|c"

	require.Regexp(t, `a%b\|c +2 x 2 +0 +0.0 +retention 24h`, raftmq(exitOK, "topic", "create", topic, "--queues", "2", "--retention", "1d"))
	require.Contains(t, raftmq(exitFailed, "topic", "create", topic), "exists already")
	require.Contains(t, raftmq(exitUsage, "topic", "update", topic, "--queues", "0"), "give 1 to")
	require.Contains(t, raftmq(exitUsage, "topic", "create", "a/b"), "use only letters")
	raftmq(exitNotFound, "topic", "describe", "missing")
	require.Len(t, decoded[[]api.Topic](t, raftmq(exitOK, "topic", "list", "--json")), 1)
	require.Contains(t, run(t, exitOK, "__complete", "topic", "describe", "-n", node.NameServer, ""), topic+"\n")

	sent := decoded[client.Receipt](t, raftmq(exitOK, "send", topic, "first\x1b[2J", "--key", "k", "--json"))
	raftmq(exitOK, "send", topic, "second", "third")
	for _, by := range [][]string{
		{"--id", sent.ID}, {"--id", sent.OffsetID}, {"--key", "k"}, {"--queue", fmt.Sprint(sent.Broker, "/", sent.Queue), "--offset", "0"},
	} {
		require.Equal(t, "first\x1b[2J", raftmq(exitOK, append([]string{"message", "get", topic, "--raw"}, by...)...))
	}
	require.Contains(t, raftmq(exitOK, "message", "get", topic, "--key", "k"), `"first\x1b[2J"`)
	raftmq(exitNotFound, "message", "get", topic, "--key", "other")

	lag := func() int64 {
		return decoded[api.ConsumerGroup](t, raftmq(exitOK, "group", "describe", "g", "--json")).Lag
	}
	raftmq(exitOK, "consume", topic, "--group", "g", "--count", "1")
	require.Regexp(t, `g +a%b\|c +0 +2 +\S+ +no member is online`, raftmq(exitOK, "group", "list"))
	require.Contains(t, raftmq(exitFailed, "group", "reset", "g", "--topic", topic, "--to", "end"), "--yes")
	require.EqualValues(t, 2, lag())
	raftmq(exitOK, "group", "reset", "g", "--topic", topic, "--to", "end", "--yes")
	require.Zero(t, lag())
	raftmq(exitOK, "group", "reset", "g", "--topic", topic, "--to", "1h", "--yes")
	require.EqualValues(t, 3, lag())
	require.Contains(t, raftmq(exitOK, "topic", "describe", topic), "Consumer groups: g")

	raftmq(exitOK, "topic", "update", topic, "--writable=false")
	require.Contains(t, raftmq(exitFailed, "send", topic, "x"), "no queue that permits")
	raftmq(exitOK, "group", "delete", "g", "--yes")
	raftmq(exitNotFound, "dlq", "list", "g")
	deletion := []string{"topic", "delete", topic, "-n", node.NameServer}
	require.Contains(t, begin(t, "n\n", deletion...).expect(t, exitFailed), "its 3 messages?")
	begin(t, "y\r\n", deletion...).expect(t, exitOK)
	raftmq(exitNotFound, "topic", "describe", topic)
}

func TestUsersAreCreatedChangedAndImported(t *testing.T) {
	t.Parallel()
	settings, dir := servertest.Settings(t), t.TempDir()
	settings.ACL, settings.Secret = true, config.NewSecret()
	file := func(name, text string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	raftmq := against(t, servertest.Start(t, settings))
	with := func(flags ...string) func(int, string) string {
		return func(code int, line string) string {
			t.Helper()
			return raftmq(code, append(strings.Fields(line), flags...)...)
		}
	}
	admin := with("--secret-file", file("secret", settings.Secret))
	require.Contains(t, raftmq(exitDenied, "user", "list"), "--secret-file")

	created := decoded[api.User](t, admin(exitOK, "user create shop --topic orders*=pub --json"))
	shop := with("--user", "shop", "--password-file", file("password", created.Password+"\r\n"))
	shop(exitOK, "send orders x")
	require.Contains(t, shop(exitDenied, "consume orders"), `lacks the right sub on topic "orders"`)
	require.Contains(t, shop(exitDenied, "user update shop --admin"), "no administrator")
	admin(exitOK, "user update shop --topic orders=sub --group billing")
	require.Equal(t, "x\n", shop(exitOK, "consume orders --raw --group billing"))
	shop(exitDenied, "send orders x")
	require.Contains(t, admin(exitUsage, "user update shop --topic orders=read"), "give pub, sub")
	admin(exitNotFound, "user update nobody --admin")

	admin(exitOK, "user import "+file("plain_acl.yml", "accounts:\n- accessKey: shop\n  secretKey: 12345678\n  topicPerms: [stock=PUB|SUB]\n"))
	require.Regexp(t, `shop +user, strict +RMQ_SYS_TRACE_TOPIC=pub stock=pub,sub +-\n`, admin(exitOK, "user list"))
	shop(exitDenied, "send stock x")
	with("--user", "shop", "--password-file", file("password", "12345678"))(exitOK, "send stock x")
	admin(exitOK, "user delete shop --yes")
	shop(exitDenied, "send stock x")
}
