package remoting

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// putConsumerGroup acts under every broker name, unlike in RocketMQ.
func putConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	return nil, putConsumerGroupBodies(c, a, c.Body)
}

func putConsumerGroups(c *call, a *admin.Admin) (*transport.Command, error) {
	var body struct {
		List []json.RawMessage `json:"groupConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	return nil, putConsumerGroupBodies(c, a, body.List...)
}

// putConsumerGroupBodies gives a field that is left out its default.
func putConsumerGroupBodies(c *call, a *admin.Admin, texts ...json.RawMessage) error {
	var edits []admin.Edit[fsm.ConsumerGroup]
	for _, c.Body = range texts {
		body := consumerGroupBodyOf(core.NewConsumerGroup(""))
		if err := c.decodeBody(&body); err != nil {
			return err
		}
		edits, c.subject = append(edits, admin.Edit[fsm.ConsumerGroup]{Name: body.Name, Apply: body.apply}), append(c.subject, body.Name)
	}
	return a.PutConsumerGroups(edits)
}

func consumerGroupConfig(c *call, a *admin.Admin) (*transport.Command, error) {
	consumerGroup, err := a.ConsumerGroupSettings(c.text("group"))
	return withJSON(consumerGroupBodyOf(consumerGroup), err)
}

func consumerGroupConfigs(c *call, a *admin.Admin) (*transport.Command, error) {
	metadata, err := a.Metadata()
	if err != nil {
		return nil, err
	}
	name := func(g fsm.ConsumerGroup) string { return g.Name }
	return withPage(c, pageFields{"groupSeq", "maxGroupNum", "totalGroupNum"}, metadata.ConsumerGroups(), name, func(page []fsm.ConsumerGroup) map[string]any {
		groups, forbidden := map[string]consumerGroupBody{}, map[string]map[string]int{}
		for _, consumerGroup := range page {
			groups[consumerGroup.Name] = consumerGroupBodyOf(consumerGroup)
			if len(consumerGroup.Barred) > 0 {
				forbidden[consumerGroup.Name] = map[string]int{}
			}
			for _, topic := range consumerGroup.Barred {
				forbidden[consumerGroup.Name][topic] = protocol.PermRead
			}
		}
		return map[string]any{"subscriptionGroupTable": groups, "forbiddenTable": forbidden}
	})
}

func deleteConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("groupName")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.DeleteConsumerGroupSettings(name, c.isSet("cleanOffset") || c.isSet("removeOffset"))
}

// barConsumerGroup says whether it may read a topic, after changing that if the request says how.
func barConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	name, topic := c.text("group"), c.text("topic")
	var change *bool
	if c.Audited = c.has("readable"); c.Audited {
		change, c.subject = new(c.isSet("readable")), []string{"readable=" + c.Fields.Get("readable")}
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	readable, err := a.Readable(name, topic, change)
	return withJSON(map[string]any{"group": name, "topic": topic, "readable": readable}, err)
}

// consumerGroupBody is RocketMQ's SubscriptionGroupConfig.
type consumerGroupBody struct {
	Name           string            `json:"groupName"`
	MayConsume     bool              `json:"consumeEnable"`
	MayBroadcast   bool              `json:"consumeBroadcastEnable"`
	RetryQueues    int32             `json:"retryQueueNums"`
	MaxRetries     int32             `json:"retryMaxTimes"`
	RetryPolicy    retryPolicyBody   `json:"groupRetryPolicy"`
	Notify         bool              `json:"notifyConsumerIdsChangedEnable"`
	Orderly        bool              `json:"consumeMessageOrderly"`
	TimeoutMinutes int32             `json:"consumeTimeoutMinute"`
	FromMin        bool              `json:"consumeFromMinEnable"`
	Replica        int64             `json:"brokerId"`
	ReplicaForSlow int64             `json:"whichBrokerWhenConsumeSlowly"`
	SysFlag        int32             `json:"groupSysFlag"`
	Subscriptions  []json.RawMessage `json:"subscriptionDataSet,omitempty"`
	Attributes     map[string]string `json:"attributes"`
}

func consumerGroupBodyOf(g fsm.ConsumerGroup) consumerGroupBody {
	notes := cmp.Or(g.Notes, fsm.ConsumerGroupNotes{FromMin: true, ReplicaForSlow: 1})
	return consumerGroupBody{
		Name: g.Name, MayConsume: g.MayConsume, MayBroadcast: g.MayBroadcast,
		RetryQueues: g.RetryQueues, MaxRetries: g.MaxRetries, RetryPolicy: retryPolicyBodyOf(g.RetryPolicy),
		Notify: !g.Quiet, Orderly: g.Orderly, TimeoutMinutes: int32(cmp.Or(g.ConsumeTimeout, core.DefaultConsumeTimeout) / time.Minute),
		FromMin: notes.FromMin, Replica: notes.Replica, ReplicaForSlow: notes.ReplicaForSlow, SysFlag: notes.SysFlag,
		Attributes: map[string]string{},
	}
}

// apply replaces every setting that the body has a field for.
func (b consumerGroupBody) apply(g *fsm.ConsumerGroup) (err error) {
	if err := b.check(); err != nil {
		return err
	}
	g.MayConsume, g.MayBroadcast, g.RetryQueues, g.MaxRetries = b.MayConsume, b.MayBroadcast, b.RetryQueues, b.MaxRetries
	g.Quiet, g.Orderly, g.ConsumeTimeout = !b.Notify, b.Orderly, durationOf(int64(b.TimeoutMinutes), time.Minute)
	if g.ConsumeTimeout == core.DefaultConsumeTimeout {
		g.ConsumeTimeout = 0
	}
	g.Notes = fsm.ConsumerGroupNotes{Given: true, FromMin: b.FromMin, Replica: b.Replica, ReplicaForSlow: b.ReplicaForSlow, SysFlag: b.SysFlag}
	g.RetryPolicy, err = b.RetryPolicy.policy()
	return err
}

func (b consumerGroupBody) check() error {
	if b.TimeoutMinutes < 1 {
		return core.Invalid.Errorf("consumeTimeoutMinute is %d; give 1 or more", b.TimeoutMinutes)
	}
	if len(b.Subscriptions) > 0 {
		return core.Invalid.Errorf("a group's subscriptions are those of its members; leave subscriptionDataSet out")
	}
	for change := range b.Attributes {
		if !strings.HasPrefix(change, "-") {
			return core.Invalid.Errorf("group attribute %.60q cannot be honoured: RocketMQ's are for priority and lite topics, which raftmq lacks; leave it out",
				strings.TrimPrefix(change, "+"))
		}
	}
	return nil
}

// durationOf counts units, and stops at the ends of the type's range.
func durationOf(count int64, unit time.Duration) time.Duration {
	most := int64(math.MaxInt64 / unit)
	return time.Duration(min(max(count, -most), most)) * unit
}

// retryPolicyBody is RocketMQ's GroupRetryPolicy, in milliseconds. Type says which of the others counts.
type retryPolicyBody struct {
	Type        string          `json:"type"`
	Exponential exponentialBody `json:"exponentialRetryPolicy,omitzero"`
	Customized  struct {
		Next []int64 `json:"next"`
	} `json:"customizedRetryPolicy,omitzero"`
}

type exponentialBody struct {
	Initial    *int64 `json:"initial"`
	Max        *int64 `json:"max"`
	Multiplier *int64 `json:"multiplier"`
}

// stockDelays is the list that RocketMQ's tools fill in for a policy that names none.
var stockDelays = []int64{1e3, 5e3, 10e3, 30e3, 60e3, 120e3, 180e3, 240e3, 300e3, 360e3, 420e3, 480e3, 540e3, 600e3, 1200e3, 1800e3, 3600e3, 7200e3}

func retryPolicyBodyOf(policy fsm.RetryPolicy) retryPolicyBody {
	if policy.IsExponential() {
		return retryPolicyBody{Type: "EXPONENTIAL", Exponential: exponentialBody{new(policy.Initial.Milliseconds()), new(policy.Max.Milliseconds()), &policy.Multiplier}}
	}
	body := retryPolicyBody{Type: "CUSTOMIZED"}
	for _, delay := range policy.Delays {
		body.Customized.Next = append(body.Customized.Next, delay.Milliseconds())
	}
	return body
}

func (b retryPolicyBody) policy() (policy fsm.RetryPolicy, _ error) {
	switch {
	case b.Type == "EXPONENTIAL":
		policy.Initial = durationOf(*cmp.Or(b.Exponential.Initial, new(int64(5e3))), time.Millisecond)
		policy.Max = durationOf(*cmp.Or(b.Exponential.Max, new(int64(7200e3))), time.Millisecond)
		if policy.Multiplier = *cmp.Or(b.Exponential.Multiplier, new(int64(2))); policy.IsDefault() {
			return policy, core.Invalid.Errorf("exponentialRetryPolicy is all zero; give its initial, max and multiplier")
		}
	case b.Type != "CUSTOMIZED":
		return policy, core.Invalid.Errorf("the retry policy's type is %.40q; give EXPONENTIAL or CUSTOMIZED", b.Type)
	case b.Exponential != exponentialBody{} && b.Customized.Next == nil:
		return policy, core.Invalid.Errorf("the retry policy has only an exponentialRetryPolicy, which its type leaves unused; give the type EXPONENTIAL")
	case !slices.Equal(b.Customized.Next, stockDelays):
		for _, millis := range b.Customized.Next {
			policy.Delays = append(policy.Delays, durationOf(millis, time.Millisecond))
		}
	}
	return policy, nil
}
