package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
)

const accounts = `accounts:
- accessKey: ordinary
  secretKey: 12345678
  defaultTopicPerm: DENY
  defaultGroupPerm: SUB
  topicPerms: [orders=PUB|SUB, "%DLQ%mine=SUB"]
- accessKey: limited
  secretKey: 12345678
  admin: true
  topicPerms: [orders=DENY, stock=PUB|SUB]
- accessKey: unlimited
  secretKey: 12345678
  admin: true
  defaultTopicPerm: DENY
`

// e2e/java compares many more decisions with those of RocketMQ's own code.
func TestImportedUsersKeepTheirRightsAndTheListShowsThoseInForce(t *testing.T) {
	settings, file := servertest.Settings(t), filepath.Join(t.TempDir(), "plain_acl.yml")
	settings.ACL, settings.Secret = true, config.NewSecret()
	require.NoError(t, os.WriteFile(file, []byte(accounts), 0o600))
	raftmq := against(t, servertest.Start(t, settings))
	t.Setenv("RAFTMQ_SECRET", settings.Secret)
	t.Setenv("RAFTMQ_PASSWORD", "12345678")
	raftmq(exitOK, "user", "import", file)
	for _, step := range []struct {
		code int
		line string
	}{
		{exitOK, "send %DLQ%mine x"},
		{exitOK, "send %DLQ%others x"},
		{exitOK, "consume %DLQ%mine --user ordinary"},
		{exitDenied, "send %DLQ%mine x --user ordinary"},
		{exitDenied, "consume %DLQ%others --user ordinary"},
		{exitOK, "send RMQ_SYS_TRACE_TOPIC x --user ordinary"},
		{exitDenied, "consume RMQ_SYS_TRACE_TOPIC --user ordinary"},
		{exitOK, "topic create orders --user limited"},
		{exitDenied, "send orders x --user limited"},
		{exitDenied, "send unlisted x --user limited"},
		{exitOK, "send stock x --user limited"},
		{exitDenied, "consume stock --user limited"}, // it has no group
		{exitOK, "send orders x --user unlimited"},

		{exitUsage, "user update unlimited --topic orders=deny"},
		{exitUsage, "user update ordinary --strict=false"}, // its rule for dead letters would end
		{exitUsage, "user create native --group TOOLS_CONSUMER=deny"},
		{exitOK, "user create native --topic orders=deny"},
		{exitOK, "user update native --admin"},
	} {
		raftmq(step.code, strings.Fields(step.line)...)
	}
	require.Equal(t, strings.Fields(`USER KIND TOPICS GROUPS
		limited    administrator, strict  RMQ_SYS_TRACE_TOPIC=pub orders=deny stock=pub,sub               -
		native     administrator          all                                                             all
		ordinary   user, strict           %DLQ%mine=sub *=deny RMQ_SYS_TRACE_TOPIC=pub orders=pub,sub     *=sub
		unlimited  administrator          all                                                             all`), strings.Fields(raftmq(exitOK, "user", "list")))
	require.Contains(t, raftmq(exitOK, "user", "list", "--json"), `"topics":{"orders":"pub,sub"}`)
}
