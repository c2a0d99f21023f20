//go:build clients && linux

package grpc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/grpc/wire"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/api"
)

// stage is a cluster and one language's driver.
type stage struct {
	*driver
	language
	cluster *harness.Cluster
	// adminFlags let a command act as the cluster's administrator.
	adminFlags []string
	// killed says that a node has been.
	killed bool
}

// scene is one scenario's part of a stage. Its topic and its consumer group have its name.
type scene struct {
	*stage
	t    *testing.T
	name string
	// middle returns once the mode's fault has struck.
	middle func()
	// clients counts those that it has started.
	clients int
}

// connectionEnded matches what the gRPC libraries say of a call whose connection ends, which depends on
// how far the call had got. The broker's own refusals are not among them.
var connectionEnded = regexp.MustCompile(`(?i)UNAVAILABLE|StatusRuntimeException: (UNKNOWN|INTERNAL)|INTERNAL: (Write error|Received RST_STREAM)`)

func (s *scene) do(request wire.Request) wire.Answer {
	s.t.Helper()
	request.Topic = cmp.Or(request.Topic, s.name)
	answer, err := s.try(request)
	// A client may not have seen its connection end yet. It repeats a send that is not transactional, and
	// leaves every other call to the application.
	clientRepeats := request.Op == "send" && request.Transaction == ""
	if err != nil && s.killed && !clientRepeats && connectionEnded.MatchString(err.Error()) {
		answer, err = s.try(request)
	}
	require.NoError(s.t, err)
	return answer
}

func (s *scene) admin(args ...string) string {
	s.t.Helper()
	output, err := harness.CLI(s.t, slices.Concat(args, s.adminFlags, []string{"-n", strings.Join(s.cluster.NameServers(), ";"), "--timeout", "1m"})...)
	require.NoError(s.t, err, output)
	return output
}

func (s *scene) describeGroup(name string) (group api.ConsumerGroup) {
	require.NoError(s.t, json.Unmarshal([]byte(s.admin("group", "describe", name, "--json")), &group))
	return group
}

// lagPoll spaces out the commands that ask for a lag, each of which is a process.
const lagPoll = 300 * time.Millisecond

// awaitNoLag waits until a consumer group has acknowledged everything, after which nothing can return to it.
func (s *scene) awaitNoLag(name string) {
	harness.Eventually(s.t, name+" to acknowledge all", func() error {
		if lag := s.describeGroup(name).Lag; lag != 0 {
			time.Sleep(lagPoll)
			return fmt.Errorf("its lag is %d", lag)
		}
		return nil
	})
}

// start returns the name of a new client.
func (s *scene) start(request wire.Request) string {
	s.t.Helper()
	s.clients++
	request.Client = fmt.Sprint(s.name, "-", s.clients)
	request.Group, request.Filter = cmp.Or(request.Group, s.name), cmp.Or(request.Filter, "*")
	s.do(request)
	return request.Client
}

func (s *scene) producer() string { return s.start(wire.Request{Op: "produce"}) }
func (s *scene) simple() string   { return s.start(wire.Request{Op: "subscribe"}) }
func (s *scene) push() string     { return s.start(wire.Request{Op: "listen"}) }

func (s *scene) send(producer string, m wire.Message) wire.Answer {
	s.t.Helper()
	return s.do(wire.Request{Op: "send", Client: producer, Message: m})
}

// receive gathers at least count messages, and hides each for some seconds.
func (s *scene) receive(consumer string, count, invisible int) (messages []wire.Message) {
	s.t.Helper()
	harness.Eventually(s.t, "messages", func() error {
		if messages = append(messages, s.do(wire.Request{Op: "receive", Client: consumer, Invisible: invisible}).Messages...); len(messages) < count {
			return fmt.Errorf("of %d there are %q", count, bodies(messages))
		}
		return nil
	})
	return messages
}

func (s *scene) ack(consumer string, messages ...wire.Message) {
	s.t.Helper()
	for _, m := range messages {
		s.do(wire.Request{Op: "ack", Client: consumer, Message: wire.Message{Ref: m.Ref}})
	}
}

// awaitPushed waits until a listener has been called count times.
func (s *scene) awaitPushed(consumer string, count int) (messages []wire.Message) {
	s.t.Helper()
	harness.Eventually(s.t, "calls of the listener", func() error {
		if messages = s.delivered(consumer); len(messages) < count {
			return fmt.Errorf("of %d there are %q", count, bodies(messages))
		}
		return nil
	})
	return messages
}

func (s *scene) awaitDeadLetters(want ...string) {
	s.t.Helper()
	harness.Eventually(s.t, "dead letters", func() error {
		var dead api.DeadLetters
		require.NoError(s.t, json.Unmarshal([]byte(s.admin("dlq", "list", s.name, "--json")), &dead))
		if !slices.EqualFunc(dead.Messages, want, func(m api.Message, body string) bool { return m.Body == body }) {
			return fmt.Errorf("there are %+v", dead.Messages)
		}
		return nil
	})
}

func bodies(messages []wire.Message) (all []string) {
	for _, m := range messages {
		all = append(all, m.Body)
	}
	return all
}

func with(name, value string) map[string]string { return map[string]string{name: value} }
