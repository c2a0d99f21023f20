package remoting

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// serveUsers speaks RocketMQ 5's requests about users and their rights. Tools send each change to
// every broker, so a repeat succeeds.
func serveUsers(b *Server) {
	b.brokerRequests.add(protocol.CreateUser, trustedChange, b.createUser)
	b.brokerRequests.add(protocol.UpdateUser, trustedChange, b.updateUser)
	b.brokerRequests.add(protocol.DeleteUser, trustedChange, b.deleteUser)
	b.brokerRequests.add(protocol.GetUser, usersRead, func(c *call) (*transport.Command, error) {
		return showUser(c, c.text("username"), userBodyOf)
	})
	b.brokerRequests.add(protocol.ListUsers, usersRead, func(c *call) (*transport.Command, error) {
		return showUsers(c, c.Fields.Get("filter"), func(user fsm.User) (userBody, bool) { return userBodyOf(user), true })
	})
	serveRights(b)
	b.brokerRequests.refuse("raftmq keeps no plain_acl.yml; load yours with `raftmq user import`, and change users with `raftmq user`",
		protocol.PutPlainAccount, protocol.DeletePlainAccount, protocol.GetPlainACLVersion, protocol.PutPlainAllowList, protocol.GetPlainACL)
}

// userBody is RocketMQ's UserInfo.
type userBody struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType"`
	Status   string `json:"userStatus"`
}

var (
	userTypes    = map[bool]string{false: "Normal", true: "Super"}
	userStatuses = map[bool]string{false: "enable", true: "disable"}
)

func userBodyOf(user fsm.User) userBody {
	return userBody{Name: user.Name, Password: "(hidden)", Type: userTypes[user.Admin], Status: userStatuses[user.Disabled]}
}

func (u userBody) apply(user *fsm.User) error {
	// The dashboard sends back what it was shown.
	if u.Password != "" && u.Password != userBodyOf(*user).Password {
		user.Password = u.Password
	}
	return cmp.Or(choose(&user.Admin, u.Type, userTypes), choose(&user.Disabled, u.Status, userStatuses))
}

// choose sets a switch by one of its two words, unless none is given.
func choose(target *bool, given string, words map[bool]string) error {
	for value, word := range words {
		if strings.EqualFold(given, word) {
			*target = value
			return nil
		}
	}
	if given == "" {
		return nil
	}
	return core.Invalid.Errorf("%.40q is neither %s nor %s", given, words[false], words[true])
}

func (b *Server) createUser(c *call) (*transport.Command, error) {
	return b.putUser(c, func(stored, changed fsm.User) error {
		if stored.Revision > 0 && (stored.Password != changed.Password || stored.Admin != changed.Admin || stored.Disabled != changed.Disabled) {
			return core.Conflict.Errorf("user %q exists already; update it instead", stored.Name)
		}
		return nil
	})
}

func (b *Server) updateUser(c *call) (*transport.Command, error) {
	return b.putUser(c, func(stored, _ fsm.User) error { return access.MustExist(&stored) })
}

func (b *Server) putUser(c *call, check func(stored, changed fsm.User) error) (*transport.Command, error) {
	name := c.text("username")
	var body userBody
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	if err := sameUser(name, body.Name); err != nil {
		return nil, err
	}
	return nil, b.Access.PutUser(c.ctx, name, func(user *fsm.User) error {
		stored := *user
		if err := body.apply(user); err != nil {
			return err
		}
		return check(stored, *user)
	})
}

// sameUser refuses a body that names another user than its header.
func sameUser(inHeader, inBody string) error {
	if inBody != "" && inBody != inHeader {
		return core.Invalid.Errorf("the header names user %.127q and the body %.127q; give one name", inHeader, inBody)
	}
	return nil
}

func (b *Server) deleteUser(c *call) (*transport.Command, error) {
	name := c.text("username")
	if c.invalid != nil {
		return nil, c.invalid
	}
	if err := b.Access.DeleteUser(c.ctx, name); !errors.Is(err, fsm.ErrNoUser) {
		return nil, err
	}
	return nil, nil
}

func showUser[Body any](c *call, name string, show func(fsm.User) Body) (*transport.Command, error) {
	users, err := c.broker.Access.Users(c.ctx)
	if err := cmp.Or(c.invalid, err); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(users, func(user fsm.User) bool { return user.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("%.127q: %w", name, fsm.ErrNoUser)
	}
	return withJSON(show(users[at]))
}

func showUsers[Body any](c *call, filter string, show func(fsm.User) (body Body, wanted bool)) (*transport.Command, error) {
	users, err := c.broker.Access.Users(c.ctx)
	if err != nil {
		return nil, err
	}
	bodies := []Body{}
	for _, user := range users {
		if body, wanted := show(user); wanted && strings.Contains(user.Name, filter) {
			bodies = append(bodies, body)
		}
	}
	return withJSON(bodies)
}
