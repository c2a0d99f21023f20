package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/loop"
)

// relayTimeout bounds an operation on another node whose caller has no deadline. It outlasts a hold.
const relayTimeout = maxHoldTime + 10*time.Second

// None is an empty request or answer.
type None struct{}

// Gathering is work on some groups that runs where they are: here for those that this node serves, and
// once on each of the other nodes that are needed. Requests and answers travel as JSON, unless they are a codec.Value.
type Gathering[Request, Answer any] struct {
	core    *Core
	service string
	run     func(context.Context, []*Group, Request) (Answer, error)
	// once says that it is not tried on a second node if it may have run on the first.
	once bool
}

// DefineGathering must come before Start, on every node.
func DefineGathering[Request, Answer any](c *Core, name string, run func(context.Context, []*Group, Request) (Answer, error)) Gathering[Request, Answer] {
	o := Gathering[Request, Answer]{core: c, service: "groups/" + name, run: run}
	c.Network.Handle(o.service, o.serve)
	return o
}

// Operation is a Gathering for one group at a time.
type Operation[Request, Answer any] struct {
	gathering Gathering[Request, Answer]
	run       func(context.Context, *Group, Request) (Answer, error)
}

// Define must come before Start, on every node. The operation must do no harm twice, unless it is Once.
func Define[Request, Answer any](c *Core, name string, run func(context.Context, *Group, Request) (Answer, error)) Operation[Request, Answer] {
	return Operation[Request, Answer]{DefineGathering(c, name, func(ctx context.Context, groups []*Group, request Request) (Answer, error) {
		return run(ctx, groups[0], request)
	}), run}
}

// Once returns the operation such that an unknown outcome is its caller's.
func (o Operation[Request, Answer]) Once() Operation[Request, Answer] {
	o.gathering.once = true
	return o
}

// In runs the operation in a group.
func (o Operation[Request, Answer]) In(ctx context.Context, b *Broker, request Request) (answer Answer, _ error) {
	if g := b.Local(); g != nil {
		return o.run(ctx, g, request)
	}
	answers, err := o.gathering.Over(ctx, []*Broker{b}, request)
	if len(answers) > 0 {
		answer = answers[0]
	}
	return answer, err
}

// InEach runs the operation in some groups at once. The answers are in their order.
func (o Operation[Request, Answer]) InEach(ctx context.Context, brokers []*Broker, request Request) ([]Answer, error) {
	answers := make([]Answer, len(brokers))
	return answers, errors.Join(loop.Parallel(brokers, func(i int, b *Broker) (err error) {
		answers[i], err = o.In(ctx, b, request)
		return err
	})...)
}

// share is the groups that one node is asked about, and its answer.
type share[Answer any] struct {
	node    string // "" for this one
	brokers []*Broker
	answer  Answer
	err     error
	// declined says that another node may be asked instead.
	declined bool
}

// Over returns an answer for each set of groups that one node has covered, in no order. With an error some are missing.
func (o Gathering[Request, Answer]) Over(ctx context.Context, brokers []*Broker, request Request) (answers []Answer, err error) {
	declined := map[string]error{}
	for end := time.Now().Add(syncTimeout); len(brokers) > 0; {
		shares, unreached := divide[Answer](brokers, declined)
		if len(shares) == 0 {
			// A group that has just moved is declined until its nodes have heard of that.
			if len(declined) == 0 || time.Now().After(end) || !o.core.Pause(ctx) {
				return answers, errors.Join(err, o.core.unreachable(unreached[0], declined))
			}
			clear(declined)
			continue
		}
		if len(shares) == 1 {
			o.ask(ctx, shares[0], request)
		} else {
			loop.Parallel(shares, func(_ int, s *share[Answer]) None {
				o.ask(ctx, s, request)
				return None{}
			})
		}
		brokers = unreached
		for _, s := range shares {
			switch {
			case s.declined:
				declined[s.node], brokers = s.err, append(brokers, s.brokers...)
			case s.err == nil:
				answers = append(answers, s.answer)
			case err == nil:
				err = s.err
			}
		}
	}
	return answers, err
}

// divide gives each group to a node, using few of them. It also returns the groups that none is left for.
func divide[Answer any](brokers []*Broker, declined map[string]error) (shares []*share[Answer], unreached []*Broker) {
	for _, b := range brokers {
		nodes := []string{""}
		if b.Local() == nil {
			nodes = slices.DeleteFunc(slices.Clone(b.Relays()), func(node string) bool { return declined[node] != nil })
		}
		if len(nodes) == 0 {
			unreached = append(unreached, b)
			continue
		}
		at := slices.IndexFunc(shares, func(s *share[Answer]) bool { return slices.Contains(nodes, s.node) })
		if at < 0 {
			at, shares = len(shares), append(shares, &share[Answer]{node: nodes[0]})
		}
		shares[at].brokers = append(shares[at].brokers, b)
	}
	return shares, unreached
}

func (c *Core) unreachable(b *Broker, declined map[string]error) error {
	reason := errors.New("none of its nodes is up")
	for _, node := range slices.Sorted(maps.Keys(declined)) {
		if b.HeldBy(node) {
			reason = declined[node]
		}
	}
	return Unavailable.Errorf("%s is unavailable on node %s: %w", b.name, c.NodeName, reason)
}

func (o Gathering[Request, Answer]) ask(ctx context.Context, s *share[Answer], request Request) {
	call := relayedCall{}
	for _, b := range s.brokers {
		call.groups = append(call.groups, b.index)
	}
	if s.node == "" {
		groups, err := o.core.localGroups(call.groups)
		if s.err, s.declined = err, err != nil; err == nil {
			s.answer, s.err = o.run(ctx, groups, request)
		}
		return
	}
	if call.body, s.err = marshal(request); s.err != nil {
		return
	}
	asking, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	data, err := o.core.Network.Relay(asking, s.node, o.service, codec.Append(nil, &call))
	var outcome relayedOutcome
	if err == nil {
		err = codec.Decode(data, &outcome)
	}
	switch ran := err != nil && o.core.Network.MayHaveRun(err); {
	case ran && (o.once || asking.Err() != nil):
		s.err = Unavailable.Errorf("%s did not answer for %s: %w", s.node, s.brokers[0].name, unknownOutcomeError{err})
	case err != nil:
		s.err, s.declined = Unavailable.Errorf("%s: %w", s.node, err), asking.Err() == nil
	case outcome.failed:
		s.err, s.declined = outcome.err(), outcome.declined
	default:
		s.answer, s.err = unmarshal[Answer](outcome.body)
	}
}

func (o Gathering[Request, Answer]) serve(ctx context.Context, _ string, data []byte) ([]byte, error) {
	var call relayedCall
	if err := codec.Decode(data, &call); err != nil {
		return nil, err
	}
	request, err := unmarshal[Request](call.body)
	if err != nil {
		return nil, err
	}
	groups, err := o.core.RelayedTo(call.groups...)
	if err != nil {
		outcome := failureOf(err)
		outcome.declined = true
		return codec.Append(nil, outcome), nil
	}
	outcome := &relayedOutcome{}
	answer, err := o.run(ctx, groups, request)
	if err == nil {
		outcome.body, err = marshal(answer)
	}
	if err != nil {
		outcome = failureOf(err)
	}
	return codec.Append(nil, outcome), nil
}

// OpenToRelays has this node take the requests that others pass on. Its replicas should have caught up.
func (c *Core) OpenToRelays() { c.takesRelays.Store(true) }

// RelayedTo returns the groups with some indexes, or why another node had better serve them.
func (c *Core) RelayedTo(indexes ...int) ([]*Group, error) {
	groups, err := c.localGroups(indexes)
	switch _, behind := c.Disk.Behind(); {
	case !c.takesRelays.Load() || c.Stopping():
		return nil, fmt.Errorf("%s is starting or stopping", c.NodeName)
	case c.Members.CutOff():
		return nil, fmt.Errorf("%s is cut off from the majority", c.NodeName)
	case c.Disk.Hangs(), behind != nil && slices.ContainsFunc(groups, func(g *Group) bool { return !g.IsLeader() }):
		return nil, fmt.Errorf("the disk of %s hangs or has been full", c.NodeName)
	}
	return groups, err
}

func (c *Core) localGroups(indexes []int) (groups []*Group, _ error) {
	for _, index := range indexes {
		var g *Group
		if b := c.BrokerAt(index); b != nil {
			g = b.Local()
		}
		if g == nil {
			return nil, fmt.Errorf("%s does not serve group %d", c.NodeName, index)
		}
		groups = append(groups, g)
	}
	if len(groups) == 0 {
		return nil, errors.New("the request names no group")
	}
	return groups, nil
}

// marshal codes the fields that the state machine had when the first operation was relayed.
func marshal(v any) ([]byte, error) {
	if value, ok := v.(codec.Value); ok && !reflect.ValueOf(v).IsNil() {
		data, _ := codec.AppendVersion(nil, value, fsm.PlacementLevel)
		return data, nil
	} else if ok {
		return nil, nil
	}
	return json.Marshal(v)
}

// unmarshal gives a nil codec.Value for no bytes.
func unmarshal[T any](data []byte) (v T, _ error) {
	if _, ok := any(v).(codec.Value); !ok {
		err := json.Unmarshal(data, &v)
		return v, err
	} else if len(data) == 0 {
		return v, nil
	}
	v = reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	return v, new(codec.Coder).DecodeVersion(data, any(v).(codec.Value), fsm.PlacementLevel)
}

type relayedCall struct {
	groups []int
	body   []byte
}

func (r *relayedCall) Fields(c *codec.Coder) {
	codec.Slice(c, &r.groups, codec.Int)
	codec.Rest(c, &r.body)
}

// relayedOutcome keeps of a failure what its callers tell it by.
type relayedOutcome struct {
	failed, declined   bool
	unknown, unchanged bool
	kind               Kind
	refusal            fsm.Refusal
	// body is the answer, or the failure's text.
	body []byte
}

func (r *relayedOutcome) Fields(c *codec.Coder) {
	if codec.Bool(c, &r.failed); r.failed {
		codec.Bool(c, &r.declined)
		codec.Bool(c, &r.unknown)
		codec.Bool(c, &r.unchanged)
		codec.Int(c, &r.kind)
		codec.Int(c, &r.refusal)
	}
	codec.Rest(c, &r.body)
}

func failureOf(err error) *relayedOutcome {
	r := &relayedOutcome{failed: true, kind: KindOf(err), body: []byte(err.Error())}
	_, r.unknown = errors.AsType[unknownOutcomeError](err)
	_, r.unchanged = errors.AsType[unchangedError](err)
	r.refusal, _ = errors.AsType[fsm.Refusal](err)
	return r
}

type relayedError struct {
	text    string
	refusal fsm.Refusal
}

func (e relayedError) Error() string { return e.text }

func (e relayedError) Unwrap() error {
	if e.refusal == 0 {
		return nil
	}
	return e.refusal
}

func (r *relayedOutcome) err() (err error) {
	err = relayedError{string(r.body), r.refusal}
	if r.unknown {
		err = unknownOutcomeError{err}
	}
	if r.unchanged {
		err = unchangedError{err}
	}
	return kindError{err, r.kind}
}
