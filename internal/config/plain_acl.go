package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

// ReadPlainACL returns the accounts in RocketMQ's plain_acl.yml as users. The warnings name what has no equal here.
func ReadPlainACL(file string) (users []api.User, warnings []string, err error) {
	data, err := readFile(file)
	if err != nil {
		return nil, nil, err
	}
	users, warnings, err = parsePlainACL(data)
	return users, warnings, inFile(file, err)
}

func parsePlainACL(data []byte) (users []api.User, warnings []string, err error) {
	root, err := parseYAML(data)
	if err != nil || root == nil {
		return nil, nil, cmp.Or(err, errNoAccounts)
	}
	accounts := listOf(kind[api.User]{
		name: "account",
		parse: func(string) (api.User, error) {
			return api.User{}, errors.New(`expected "- accessKey: NAME" and the lines that go with it`)
		},
		decode: func(node *yaml.Node) (api.User, error) {
			user, byAddress, err := decodeAccount(node)
			if byAddress {
				warnings = append(warnings, fmt.Sprintf("line %d: whiteRemoteAddress is left out, so %s needs its password from every address", node.Line, user.Name))
			}
			return user, err
		},
	})
	err = eachKey(root, []string{"accounts", "globalWhiteRemoteAddresses", "dataVersion"}, func(key string, value *yaml.Node) (err error) {
		if key == "accounts" {
			users, err = accounts.fromYAML(value)
		} else if key == "globalWhiteRemoteAddresses" && len(value.Content)+len(value.Value) > 0 {
			warnings = append(warnings, fmt.Sprintf("line %d: %s is left out, so clients there need a user too", value.Line, key))
		}
		return err
	})
	var names []string
	for _, user := range users {
		names = append(names, user.Name)
	}
	if repeated, ok := firstRepeat(names); ok && err == nil {
		err = fmt.Errorf("the accessKey %q is there twice; remove one account", repeated)
	} else if len(users) == 0 && err == nil {
		err = errNoAccounts
	}
	return users, warnings, err
}

var (
	errNoAccounts = errors.New(`it lists no "accounts"; is it RocketMQ's plain_acl.yml?`)

	permission = kind[string]{name: "permission", parse: func(s string) (string, error) {
		words := slices.Compact(slices.Sorted(slices.Values(strings.Split(strings.ToLower(strings.ReplaceAll(s, " ", "")), "|"))))
		rights := strings.Join(words, ",")
		if !slices.Contains([]string{"deny", "pub", "sub", "pub,sub"}, rights) {
			return "", fmt.Errorf("%q is not one of DENY, PUB, SUB, PUB|SUB", s)
		}
		return rights, nil
	}}

	// grant is a name and its rights.
	grant = kind[[2]string]{name: "NAME=PERMISSION", parse: func(s string) ([2]string, error) {
		name, text, _ := strings.Cut(s, "=")
		name, err := topicName.parse(strings.TrimSpace(name))
		rights, badRights := permission.parse(text)
		return [2]string{name, rights}, cmp.Or(err, badRights)
	}}
)

func decodeAccount(node *yaml.Node) (user api.User, byAddress bool, err error) {
	user = api.User{Admin: new(false), Topics: api.Rights{}, Groups: api.Rights{}}
	keys := []string{"accessKey", "secretKey", "admin", "whiteRemoteAddress", "defaultTopicPerm", "defaultGroupPerm", "topicPerms", "groupPerms"}
	err = eachKey(node, keys, func(key string, value *yaml.Node) (err error) {
		rights := map[bool]api.Rights{false: user.Topics, true: user.Groups}[strings.Contains(strings.ToLower(key), "group")]
		switch key {
		case "accessKey":
			user.Name, err = text.fromYAML(value)
		case "secretKey":
			user.Password, err = text.fromYAML(value)
		case "admin":
			*user.Admin, err = boolean.fromYAML(value)
		case "whiteRemoteAddress":
			byAddress = value.Value != ""
		case "defaultTopicPerm", "defaultGroupPerm":
			rights["*"], err = permission.fromYAML(value)
		default:
			var grants [][2]string
			grants, err = listOf(grant).fromYAML(value)
			for _, g := range grants {
				rights[g[0]] = g[1]
			}
		}
		return err
	})
	if err == nil && (user.Name == "" || user.Password == "") {
		err = errors.New(`an account needs an "accessKey" and a "secretKey"`)
	}
	// RocketMQ keeps a group's right under its retry topic, and here that also covers its dead letters.
	for topic, rights := range user.Topics {
		for _, prefix := range []string{protocol.RetryTopicPrefix, protocol.DeadLetterPrefix} {
			if group, owned := strings.CutPrefix(topic, prefix); owned {
				if delete(user.Topics, topic); prefix == protocol.RetryTopicPrefix {
					user.Groups[group] = cmp.Or(user.Groups[group], rights)
				}
			}
		}
	}
	return user, byAddress, err
}
