package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&PutUser{}, func(t *rapid.T, _ *replica) Command {
		rules := []Rule{{Pattern: drawTopic(t), Allow: Publish}}
		revision, strict := rapid.Int64Range(1, 2).Draw(t, "revision"), rapid.Bool().Draw(t, "strict")
		return &PutUser{User{Name: drawClient(t), Password: "password", Rules: rules, Revision: revision, Strict: strict}}
	})
	generate(&DeleteUser{}, func(t *rapid.T, _ *replica) Command { return &DeleteUser{drawClient(t)} })
}

func TestAChangeToAUserCannotUndoAnUnseenOne(t *testing.T) {
	r := newReplica(t)
	r.do(&PutUser{User{Name: "u", Revision: 1}}, &PutUser{User{Name: "u", Disabled: true, Revision: 2}})
	require.Equal(t, ErrUserChanged, r.try(&PutUser{User{Name: "u", Admin: true, Revision: 2}}, nil))
	user, _ := r.User("u")
	require.True(t, user.Disabled)
}

func TestADumpShowsNoPassword(t *testing.T) {
	described := DescribeCommand(Encode(&PutUser{User{Name: "alice", Password: "hunter22"}}))
	require.Contains(t, described, "alice")
	require.NotContains(t, described, "hunter22")
}

func TestOnlyAStrictUserNeedsLevelTwo(t *testing.T) {
	require.Equal(t, level1, LevelOf(Encode(&PutUser{User{Name: "u", Admin: true}})))
	require.Equal(t, level2, LevelOf(Encode(&PutUser{User{Name: "u", Strict: true}})))
}
