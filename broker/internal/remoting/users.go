package remoting

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// userBody is RocketMQ's UserInfo.
type userBody struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType"`
	Status   string `json:"userStatus"`
}

// hiddenPassword is shown in place of one. The dashboard sends it back.
const hiddenPassword = "(hidden)"

var (
	userTypes    = map[bool]string{false: "Normal", true: "Super"}
	userStatuses = map[bool]string{false: "enable", true: "disable"}
)

func userBodyOf(user fsm.User) userBody {
	return userBody{Name: user.Name, Password: hiddenPassword, Type: userTypes[user.Admin], Status: userStatuses[user.Disabled]}
}

// choose reads a switch by one of its two words. It returns nil if none is given.
func choose(given string, words map[bool]string) (*bool, error) {
	for value, word := range words {
		if strings.EqualFold(given, word) {
			return &value, nil
		}
	}
	if given == "" {
		return nil, nil
	}
	return nil, core.Invalid.Errorf("%.40q is neither %s nor %s", given, words[false], words[true])
}

// putUser lets a repeat succeed, as deleteUser does, since tools send each change to every broker.
func putUser(c *call, t *admin.Trusted) (*transport.Command, error) {
	name := c.text("username")
	var body userBody
	malformed := c.decodeBody(&body)
	isAdmin, badType := choose(body.Type, userTypes)
	disabled, badStatus := choose(body.Status, userStatuses)
	if err := cmp.Or(malformed, sameUser(name, body.Name), badType, badStatus); err != nil {
		return nil, err
	}
	change := api.User{Admin: isAdmin, Disabled: disabled}
	if body.Password != hiddenPassword {
		change.Password = body.Password
	}
	if int16(c.Code) == protocol.CreateUser {
		return nil, t.CreateUser(name, change, true)
	}
	return nil, t.UpdateUser(name, change)
}

// sameUser refuses a body that names another user than its header.
func sameUser(inHeader, inBody string) error {
	if inBody != "" && inBody != inHeader {
		return core.Invalid.Errorf("the header names user %.127q and the body %.127q; give one name", inHeader, inBody)
	}
	return nil
}

func deleteUser(c *call, t *admin.Trusted) (*transport.Command, error) {
	name := c.text("username")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	if err := t.DeleteUser(name); !errors.Is(err, fsm.ErrNoUser) {
		return nil, err
	}
	return nil, nil
}

func getUser(c *call, t *admin.Trusted) (*transport.Command, error) {
	return showUser(t, c.text("username"), userBodyOf)
}

func listUsers(c *call, t *admin.Trusted) (*transport.Command, error) {
	return showUsers(t, c.Fields.Get("filter"), func(user fsm.User) (userBody, bool) { return userBodyOf(user), true })
}

func showUser[Body any](t *admin.Trusted, name string, show func(fsm.User) Body) (*transport.Command, error) {
	users, err := t.Users()
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(users, func(user fsm.User) bool { return user.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("%.127q: %w", name, fsm.ErrNoUser)
	}
	return withJSON(show(users[at]))
}

func showUsers[Body any](t *admin.Trusted, filter string, show func(fsm.User) (body Body, wanted bool)) (*transport.Command, error) {
	users, err := t.Users()
	bodies := []Body{}
	for _, user := range users {
		if body, wanted := show(user); wanted && strings.Contains(user.Name, filter) {
			bodies = append(bodies, body)
		}
	}
	return withJSON(bodies, err)
}
