package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

const (
	questionService = "inquiry/1"
	questionTimeout = 10 * time.Second
)

// Respondent is a core.Session whose client can be asked about itself. Questions and answers are in its front end's own terms.
type Respondent interface {
	Ask(ctx context.Context, question json.RawMessage) (answer []byte, _ error)
}

// relayedQuestion is on its way to the node that holds a member's connection.
type relayedQuestion struct {
	ConsumerGroup string `json:"Group"`
	Client        string
	Question      json.RawMessage
}

// OnlineMembers returns a consumer group's members, or just one if client is given, and never none.
func (a *Admin) OnlineMembers(consumerGroup, client string) ([]fsm.Member, error) {
	members, err := a.core.Consumers(a.ctx, consumerGroup)
	members = slices.DeleteFunc(members, func(m fsm.Member) bool { return client != "" && m.Client != client })
	if err == nil && len(members) == 0 {
		err = core.NotOnline.Errorf("consumer group %q has no such member online", consumerGroup)
	}
	return members, err
}

// Ask puts a question to a member, and decodes its answer. It asks on one node only, since a question may have an effect.
func (a *Admin) Ask(consumerGroup string, member fsm.Member, question, answer any) error {
	ctx, cancel := context.WithTimeout(a.ctx, questionTimeout)
	defer cancel()
	for _, peer := range a.core.Members.Peers() {
		if !peer.Alive || !slices.Contains(member.Nodes, peer.Name) {
			continue
		}
		data, err := json.Marshal(question)
		if err == nil {
			data, _ = json.Marshal(relayedQuestion{consumerGroup, member.Client, data}) // strings and valid JSON always can be
			data, err = a.core.Network.Call(ctx, peer.Name, questionService, data)
		}
		if err != nil {
			return fmt.Errorf("client %q did not answer: %w", member.Client, err)
		}
		return json.Unmarshal(data, answer)
	}
	return core.NotOnline.Errorf("client %q is connected to no running node", member.Client)
}

func (s *Services) askLocally(ctx context.Context, _ string, request []byte) ([]byte, error) {
	var q relayedQuestion
	if err := json.Unmarshal(request, &q); err != nil {
		return nil, err
	}
	for session, registration := range s.Core.Sessions(fsm.ClientGroup{Name: q.ConsumerGroup}) {
		if respondent, ok := session.(Respondent); ok && registration.Client == q.Client {
			return respondent.Ask(ctx, q.Question)
		}
	}
	return nil, errors.New("its connection has ended")
}
