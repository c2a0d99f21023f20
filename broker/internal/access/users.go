package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// minPasswordBytes is RocketMQ's, so that its accounts can be imported.
	minPasswordBytes = 7
	maxPasswordBytes = 256
	maxRules         = 1000

	// Both is every right.
	Both = fsm.Publish | fsm.Subscribe
)

var (
	userName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,127}$`)
	rulePattern = regexp.MustCompile(`^([A-Za-z0-9%|_-]{1,127}\*?|\*)$`)
	words       = map[fsm.Rights]string{0: "deny", fsm.Publish: "pub", fsm.Subscribe: "sub", Both: "pub,sub"}
)

// Words gives rights as ParseRights reads them.
func Words(rights fsm.Rights) string { return words[rights] }

// ParseRights reads "deny", or "pub" and "sub" separated by a comma or a bar, in either case.
func ParseRights(text string) (rights fsm.Rights, err error) {
	if strings.EqualFold(strings.TrimSpace(text), words[0]) {
		return 0, nil
	}
	for word := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), "|", ","), ",") {
		switch strings.TrimSpace(word) {
		case words[fsm.Publish]:
			rights |= fsm.Publish
		case words[fsm.Subscribe]:
			rights |= fsm.Subscribe
		default:
			return 0, core.Invalid.Errorf("%.40q is no right; give pub, sub, pub,sub or deny. All else takes an administrator", text)
		}
	}
	return rights, nil
}

// SetRule replaces the user's rule for the same pattern. One that allows and denies nothing removes it.
func SetRule(user *fsm.User, rule fsm.Rule) error {
	if !rulePattern.MatchString(rule.Pattern) {
		return core.Invalid.Errorf("%.127q is neither a name nor a prefix followed by *", rule.Pattern)
	}
	user.Rules = slices.DeleteFunc(user.Rules, func(old fsm.Rule) bool {
		return old.OnConsumerGroups == rule.OnConsumerGroups && old.Pattern == rule.Pattern
	})
	if rule.Allow|rule.Deny != 0 {
		user.Rules = append(user.Rules, rule)
	}
	if len(user.Rules) > maxRules {
		return core.Invalid.Errorf("a user has at most %d rules; use prefixes such as orders-*", maxRules)
	}
	return nil
}

// checkRules refuses a rule that would not be enforced. A denial that is stored already may stay,
// so that any user can be made an administrator.
func checkRules(user fsm.User, stored []fsm.Rule) error {
	const remedy = "make the user strict (`raftmq user update --strict`)"
	for _, rule := range user.Rules {
		_, owned := owningGroup(user, rule.Pattern)
		switch {
		case !rule.OnConsumerGroups && core.IsRetryTopic(rule.Pattern):
			return core.Invalid.Errorf("topic %q goes with its consumer group; give the right sub on that", rule.Pattern)
		case !rule.OnConsumerGroups && owned:
			return core.Invalid.Errorf("topic %q goes with its consumer group; give the right sub on that in place of this rule, or %s", rule.Pattern, remedy)
		case rule.Allow == 0 && !slices.Contains(stored, rule) && InForce(user, rule)&rule.Deny != 0:
			return core.Invalid.Errorf("denying %q would do nothing, as an administrator has every right, and every user the group %s; %s",
				rule.Pattern, core.ToolsGroup, remedy)
		}
	}
	return nil
}

// Users returns the users by name, the built-in one aside.
func (c *Control) Users(ctx context.Context) ([]fsm.User, error) {
	metadata := c.Core.Metadata
	if err := metadata.Refresh(ctx); err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(metadata.Tables().Users()), func(a, b fsm.User) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// PutUser creates a user, or changes one. edit gets the stored one, or else one of Revision 0.
func (c *Control) PutUser(ctx context.Context, name string, edit func(*fsm.User) error) error {
	if !userName.MatchString(name) || name == protocol.ClusterUser {
		return core.Invalid.Errorf("%.127q cannot be a user's name; use up to 128 letters, digits, '.', '_', '@' or '-', and not %q", name, protocol.ClusterUser)
	}
	metadata := c.Core.Metadata
	if err := metadata.Refresh(ctx); err != nil {
		return err
	}
	stored, _ := metadata.Tables().User(name)
	user := stored
	user.Name, user.Rules = name, slices.Clone(stored.Rules)
	if err := edit(&user); err != nil {
		return err
	}
	if len(user.Password) < minPasswordBytes || len(user.Password) > maxPasswordBytes {
		return core.Invalid.Errorf("a password takes %d to %d bytes", minPasswordBytes, maxPasswordBytes)
	}
	if err := checkRules(user, stored.Rules); err != nil {
		return err
	}
	user.Revision++
	return c.change(ctx, name, &fsm.PutUser{User: user})
}

// DeleteUser removes a user.
func (c *Control) DeleteUser(ctx context.Context, name string) error {
	return c.change(ctx, name, &fsm.DeleteUser{Name: name})
}

// change returns once this node goes by the command. The others follow within milliseconds.
func (c *Control) change(ctx context.Context, name string, command fsm.Command) error {
	if err := c.Core.Metadata.Do(command, nil); errors.Is(err, fsm.ErrLevelTooLow) {
		return core.Conflict.Errorf("the cluster cannot store a strict user yet: %w", fsm.ErrLevelTooLow)
	} else if err != nil {
		return fmt.Errorf("%.127q: %w", name, err)
	}
	return c.Core.Metadata.Refresh(ctx)
}
