package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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
	var r aclReader
	accounts := listOf(kind[api.User]{
		name: "account",
		parse: func(string) (api.User, error) {
			return api.User{}, errors.New(`expected "- accessKey: NAME" and the lines that go with it`)
		},
		decode: r.account,
	})
	err = eachKey(root, []string{"accounts", "globalWhiteRemoteAddresses", "dataVersion"}, func(key string, value *yaml.Node) (err error) {
		switch key {
		case "accounts":
			users, err = accounts.fromYAML(value)
		case "globalWhiteRemoteAddresses":
			r.leaveOutAddresses(key, value)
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
	return users, r.warnings, err
}

var errNoAccounts = errors.New(`it lists no "accounts"; is it RocketMQ's plain_acl.yml?`)

// permissions are all the spellings that RocketMQ 4.9 knows.
var permissions = map[string]string{"DENY": "deny", "PUB": "pub", "SUB": "sub", "PUB|SUB": "pub,sub", "SUB|PUB": "pub,sub"}

// respelt matches the numbers of YAML 1.1 that Java does not print as they were written: octal, hex, with underscores or with a last 0 after the point.
var respelt = regexp.MustCompile(`^(0[0-7]+|0x[[:xdigit:]]+|\d+_[\d_]*|\d+\.\d+0)$`)

// aclReader reads accounts as RocketMQ 4.9 does, and notes what may surprise their author.
type aclReader struct{ warnings []string }

func (r *aclReader) warn(at *yaml.Node, format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf("line %d: ", at.Line)+fmt.Sprintf(format, args...))
}

func (r *aclReader) leaveOutAddresses(key string, value *yaml.Node) {
	if len(value.Content)+len(value.Value) > 0 {
		r.warn(value, "%s is left out: RocketMQ checks nothing from those addresses, and here their clients need a password and rights", key)
	}
}

// account is one in the file, with its permissions in the API's words.
type account struct {
	name, password string
	admin          bool
	// topics and groups have the default permission under "*".
	topics, groups api.Rights
	listed         bool // it has topicPerms or groupPerms
}

func (r *aclReader) account(node *yaml.Node) (api.User, error) {
	a := account{topics: api.Rights{}, groups: api.Rights{}}
	keys := []string{"accessKey", "secretKey", "admin", "whiteRemoteAddress", "defaultTopicPerm", "defaultGroupPerm", "topicPerms", "groupPerms"}
	err := eachKey(node, keys, func(key string, value *yaml.Node) (err error) {
		value = cmp.Or(value.Alias, value)
		rights := map[bool]api.Rights{false: a.topics, true: a.groups}[strings.Contains(strings.ToLower(key), "group")]
		switch key {
		case "accessKey":
			a.name, err = text.fromYAML(value)
		case "secretKey":
			_, err = text.fromYAML(value)
			a.password = value.Value // with any spaces that its quotes hold
			if value.Style == 0 && respelt.MatchString(value.Value) {
				r.warn(value, "the password is imported as written, but RocketMQ reads it as a number and spells that its own way; check what the clients use")
			}
		case "admin":
			a.admin, err = boolean.fromYAML(value)
		case "whiteRemoteAddress":
			r.leaveOutAddresses(key, value)
		case "defaultTopicPerm", "defaultGroupPerm":
			_, err = text.fromYAML(value)
			rights["*"] = r.permission(value, value.Value)
		default:
			a.listed, err = a.listed || len(value.Content) > 0, r.grants(value, rights)
		}
		return err
	})
	if err == nil && (a.name == "" || a.password == "") {
		err = errors.New(`an account needs an "accessKey" and a "secretKey"`)
	}
	return a.user(), err
}

func (r *aclReader) permission(at *yaml.Node, word string) string {
	rights, known := permissions[strings.TrimSpace(word)]
	if !known {
		r.warn(at, "%.40q is taken for DENY, as RocketMQ 4.9 takes all but PUB, SUB and PUB|SUB", strings.TrimSpace(word))
	}
	return cmp.Or(rights, "deny")
}

// grants reads a list of NAME=PERMISSION, in which the last for a name stands.
func (r *aclReader) grants(list *yaml.Node, into api.Rights) error {
	if list.Kind != yaml.SequenceNode {
		return atLine(list, errors.New(`expected a list; start each NAME=PERMISSION with "- "`))
	}
	for _, entry := range list.Content {
		parts := strings.FieldsFunc(cmp.Or(entry.Alias, entry).Value, func(r rune) bool { return r == '=' })
		if len(parts) != 2 {
			return atLine(entry, errors.New("expected one NAME=PERMISSION, such as orders=PUB|SUB"))
		}
		if name := strings.TrimSpace(parts[0]); topicPattern.MatchString(name) {
			into[name] = r.permission(entry, parts[1])
		} else {
			r.warn(entry, "%.130q is left out, as no topic or group can have that name; RocketMQ 4.9 knows no wildcards", name)
		}
	}
	return nil
}

// user gives an account the rights that RocketMQ 4.9 does.
func (a account) user() api.User {
	user := api.User{Name: a.name, Password: a.password, Admin: &a.admin, Strict: new(a.listed || !a.admin), Topics: api.Rights{}, Groups: api.Rights{}}
	if !*user.Strict { // an administrator who lists nothing is not held to its defaults either
		return user
	}
	grantGroup := func(name, rights string) {
		user.Groups[name] = map[bool]string{false: "deny", true: "sub"}[subscribes(rights)]
	}
	for name, rights := range a.groups {
		grantGroup(name, rights)
	}
	for name, rights := range a.topics {
		// A group's right is kept under its retry topic, and topicPerms are read last.
		if group, isRetry := strings.CutPrefix(name, protocol.RetryTopicPrefix); !isRetry {
			user.Topics[name] = rights
		} else if group != "" {
			grantGroup(group, rights)
		}
	}
	// Every account may write traces, whatever it lists.
	readsTraces := subscribes(cmp.Or(a.topics[protocol.TraceTopic], a.topics["*"]))
	user.Topics[protocol.TraceTopic] = map[bool]string{false: "pub", true: "pub,sub"}[readsTraces]
	return user
}

func subscribes(rights string) bool { return strings.HasSuffix(rights, "sub") }
