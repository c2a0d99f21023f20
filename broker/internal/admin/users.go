package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
)

// DescribeUsers gives each user with the rights that are in force.
func (a *Trusted) DescribeUsers() ([]api.User, error) {
	stored, err := a.Users()
	users := []api.User{}
	for _, user := range stored {
		shown := api.User{Name: user.Name, Admin: &user.Admin, Strict: &user.Strict, Disabled: &user.Disabled, Topics: api.Rights{}, Groups: api.Rights{}}
		for _, rule := range user.Rules {
			map[bool]api.Rights{false: shown.Topics, true: shown.Groups}[rule.OnConsumerGroups][rule.Pattern] = access.Words(access.InForce(user, rule))
		}
		users = append(users, shown)
	}
	return users, err
}

// Users returns the users by name, the built-in one aside.
func (a *Trusted) Users() ([]fsm.User, error) { return a.services.Access.Users(a.ctx) }

// CreateUser refuses a user that exists, unless the request may be a repeat and would change nothing.
func (a *Trusted) CreateUser(name string, change api.User, mayRepeat bool) error {
	return a.services.Access.PutUser(a.ctx, name, func(user *fsm.User) error {
		stored := *user
		err := applyToUser(change, user)
		same := stored.Password == user.Password && stored.Admin == user.Admin && stored.Disabled == user.Disabled
		if stored.Revision > 0 && (!mayRepeat || !same) {
			return core.Conflict.Errorf("user %q exists already; update it instead", name)
		}
		return err
	})
}

// UpdateUser changes what is given.
func (a *Trusted) UpdateUser(name string, change api.User) error {
	return a.editUser(name, func(user *fsm.User) error { return applyToUser(change, user) })
}

// SetRules replaces a user's rules for the same patterns, as access.SetRule does. With none it removes all.
func (a *Trusted) SetRules(name string, rules []fsm.Rule) error {
	return a.editUser(name, func(user *fsm.User) (err error) {
		if rules == nil {
			user.Rules = nil
		}
		for _, rule := range rules {
			err = cmp.Or(err, access.SetRule(user, rule))
		}
		return err
	})
}

func (a *Trusted) editUser(name string, edit func(*fsm.User) error) error {
	return a.services.Access.PutUser(a.ctx, name, func(user *fsm.User) error {
		if user.Revision == 0 {
			return fmt.Errorf("%q: %w", name, fsm.ErrNoUser)
		}
		return edit(user)
	})
}

// DeleteUser removes a user.
func (a *Trusted) DeleteUser(name string) error { return a.services.Access.DeleteUser(a.ctx, name) }

func applyToUser(change api.User, user *fsm.User) error {
	user.Password = cmp.Or(change.Password, user.Password)
	user.Admin, user.Disabled = *cmp.Or(change.Admin, &user.Admin), *cmp.Or(change.Disabled, &user.Disabled)
	user.Strict = *cmp.Or(change.Strict, &user.Strict)
	return cmp.Or(setRights(user, false, change.Topics), setRights(user, true, change.Groups))
}

// setRights gives each pattern just the rights that are named, whatever a wider one allows.
func setRights(user *fsm.User, onConsumerGroups bool, changes api.Rights) (err error) {
	for _, pattern := range slices.Sorted(maps.Keys(changes)) {
		rule := fsm.Rule{OnConsumerGroups: onConsumerGroups, Pattern: pattern}
		if changes[pattern] != "" {
			rule.Allow, err = access.ParseRights(changes[pattern])
			rule.Deny = access.Both &^ rule.Allow
		}
		if err := cmp.Or(err, access.SetRule(user, rule)); err != nil {
			return err
		}
	}
	return nil
}
