package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
)

func (a *API) listUsers(r *request) (any, error) {
	stored, err := a.access.Users(r.ctx)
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

func (a *API) createUser(r *request) (any, error) {
	return a.putUser(r, func(user *fsm.User) error {
		if user.Revision > 0 {
			return core.Conflict.Errorf("user %q exists already; update it instead", user.Name)
		}
		return nil
	})
}

func (a *API) updateUser(r *request) (any, error) { return a.putUser(r, access.MustExist) }

func (a *API) putUser(r *request, check func(*fsm.User) error) (any, error) {
	var change api.User
	if err := r.decode(&change); err != nil {
		return nil, err
	}
	if change.Name != "" && change.Name != r.name {
		return nil, core.Invalid.Errorf("the route names user %.127q and the body %.127q; a user cannot be renamed", r.name, change.Name)
	}
	return done, a.access.PutUser(r.ctx, r.name, func(user *fsm.User) error {
		user.Password = cmp.Or(change.Password, user.Password)
		user.Admin, user.Disabled = *cmp.Or(change.Admin, &user.Admin), *cmp.Or(change.Disabled, &user.Disabled)
		user.Strict = *cmp.Or(change.Strict, &user.Strict)
		return cmp.Or(check(user), setRights(user, false, change.Topics), setRights(user, true, change.Groups))
	})
}

// setRights gives each pattern just the rights that are named, whatever a wider one allows.
func setRights(user *fsm.User, group bool, changes api.Rights) (err error) {
	for _, pattern := range slices.Sorted(maps.Keys(changes)) {
		rule := fsm.Rule{OnConsumerGroups: group, Pattern: pattern}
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
