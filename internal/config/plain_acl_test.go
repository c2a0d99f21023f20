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
    secretKey: "a long: password"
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
			{Name: "shop", Password: "01234567", Admin: new(false), Topics: api.Rights{"*": "deny", "orders": "pub,sub"}, Groups: api.Rights{"*": "sub", "audit": "deny"}},
			{Name: "ops", Password: "a long: password", Admin: new(true), Topics: api.Rights{}, Groups: api.Rights{}},
		}, users)
		require.Len(t, warnings, 2)
	}
}

func TestAMistakeInPlainACLNamesItsLineAndNoPassword(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"SUB|PUB", "ALL"}:              `plain_acl.yml:10: accounts: topicPerms: "ALL" is not one of`,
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
