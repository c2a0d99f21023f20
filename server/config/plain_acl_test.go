package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
)

const plainACL = `globalWhiteRemoteAddresses:
  - 10.10.103.*
accounts:
  - accessKey: shop
    secretKey: 01234567
    whiteRemoteAddress:
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - orders=SUB|PUB
      - "%RETRY%audit = DENY"
  - accessKey: ops
    secretKey: " a long: password"
    whiteRemoteAddress: 192.168.1.*
    admin: true
`

func readACL(t *testing.T, text string) ([]api.User, []string, error) {
	file := filepath.Join(t.TempDir(), "plain_acl.yml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return ReadPlainACL(file)
}

func TestPlainACLBecomesUsersHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{plainACL, "\uFEFF" + strings.ReplaceAll(plainACL, "\n", "\r\n")} {
		users, warnings, err := readACL(t, text)
		require.NoError(t, err)
		require.Equal(t, []api.User{
			{
				Name: "shop", Password: "01234567", Admin: new(false), Strict: new(true),
				Topics: api.Rights{"*": "deny", "orders": "pub,sub", "RMQ_SYS_TRACE_TOPIC": "pub"}, Groups: api.Rights{"*": "sub", "audit": "deny"},
			},
			{Name: "ops", Password: " a long: password", Admin: new(true), Strict: new(false), Topics: api.Rights{}, Groups: api.Rights{}},
		}, users)
		require.Len(t, warnings, 3)
	}
}

func TestPlainACLGrantsNothingThatRocketMQWouldNotAndSaysSo(t *testing.T) {
	for grant, want := range map[string]string{
		"orders=ANY": `"ANY" is taken for DENY`, "orders=pub": `"pub" is taken for DENY`, "orders=PUB | SUB": "is taken for DENY", "order*=PUB": "no wildcards",
	} {
		users, warnings, err := readACL(t, strings.Replace(plainACL, "orders=SUB|PUB", grant, 1))
		require.NoError(t, err)
		require.Regexp(t, `^line 10: .*`+want, warnings[2])
		for name, rights := range users[0].Topics {
			require.True(t, rights == "deny" || name == "RMQ_SYS_TRACE_TOPIC", grant)
		}
	}
}

func TestAMistakeInPlainACLNamesItsLineAndNoPassword(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"SUB|PUB", "SUB, b=PUB"}:       `plain_acl.yml:10: accounts: topicPerms: expected one NAME=PERMISSION`,
		{"topicPerms", "topicPerm"}:     `:9: accounts: unknown key "topicPerm"; did you mean "topicPerms"?`,
		{"ops", "shop"}:                 `"shop" is there twice`,
		{"secretKey: 0", "# 0"}:         `:4: accounts: an account needs`,
		{"secretKey: 0", "secretKey:0"}: `plain_acl.yml: line`,
	} {
		_, _, err := readACL(t, strings.Replace(plainACL, change[0], change[1], 1))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "1234567")
	}
}

func FuzzPlainACL(f *testing.F) {
	f.Add([]byte(plainACL))
	f.Fuzz(func(t *testing.T, data []byte) {
		if users, _, err := parsePlainACL(data); err == nil {
			require.NotEmpty(t, users[0].Password)
		}
	})
}
