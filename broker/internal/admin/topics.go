package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// Topics sums up each topic over all groups.
func (a *Admin) Topics() ([]api.Topic, error) {
	if err := a.Refresh(); err != nil {
		return nil, err
	}
	topics := []api.Topic{}
	for _, name := range stats.TopicNames(a.core) {
		if topic := a.summarize(name); len(topic.Brokers) > 0 {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}

func (a *Admin) summarize(name string) api.Topic {
	sum := api.Topic{Name: name}
	for _, g := range a.core.Groups() {
		topic, exists := g.Tables().Topic(name)
		if !exists {
			continue
		}
		if len(sum.Brokers) == 0 {
			sum.TopicSettings, sum.System = settingsOf(topic), g.IsSystemTopic(name)
		}
		sum.Brokers, sum.Messages = append(sum.Brokers, g.Name()), sum.Messages+g.Store().Extent(name).Held
		sum.DrainingQueues += topic.Queues() - topic.Asked().Queues()
		sum.StoredPerSecond += a.Stats.Rise(g, stats.Key{Figure: stats.Stored, Topic: name}, stats.Minute).PerSecond
	}
	return sum
}

func settingsOf(topic fsm.Topic) api.TopicSettings {
	text := func(d time.Duration) *string {
		if d == 0 {
			return nil
		}
		return new(durationText(d))
	}
	return api.TopicSettings{
		Queues: new(topic.Asked().Queues()), Readable: new(topic.Perm&protocol.PermRead != 0), Writable: new(topic.Perm&protocol.PermWrite != 0),
		Retention: text(topic.Retention), DedupWindow: text(topic.DedupWindow),
	}
}

// existingTopic refreshes the replicas, and sums a topic up.
func (a *Admin) existingTopic(name string) (api.Topic, error) {
	if err := cmp.Or(core.CheckTopicName(name), a.Refresh()); err != nil {
		return api.Topic{}, err
	}
	topic := a.summarize(name)
	if len(topic.Brokers) == 0 {
		return topic, core.NoTopic.Errorf("topic %q does not exist", name)
	}
	return topic, nil
}

// Topic also lists its queues and consumer groups.
func (a *Admin) Topic(name string) (api.Topic, error) {
	described, err := a.existingTopic(name)
	if err != nil {
		return described, err
	}
	for _, g := range a.core.Groups() {
		topic, _ := g.Tables().Topic(name)
		for queue := range topic.Queues() {
			listed := queueOf(g, queue, g.Store().Bounds(name, queue))
			listed.Draining = queue >= topic.Asked().Queues()
			described.QueueList = append(described.QueueList, listed)
		}
	}
	described.ConsumerGroups = stats.ScanAll(a.ctx, a.core).Consumers(name)
	return described, nil
}

func queueOf(g *core.Group, queue int32, bounds store.Bounds) api.Queue {
	return api.Queue{Broker: g.Name(), Queue: queue, MinOffset: int64(bounds.Min), MaxOffset: int64(bounds.Max)}
}

// CreateTopic creates a topic in every group.
func (a *Admin) CreateTopic(name string, settings api.TopicSettings) (api.Topic, error) {
	if _, err := a.existingTopic(name); core.KindOf(err) != core.NoTopic {
		return api.Topic{}, cmp.Or(err, core.Conflict.Errorf("topic %q exists already; update it instead", name))
	}
	if strings.HasPrefix(name, protocol.DeadLetterPrefix) { // dead letters go to queue 0
		return a.putTopic(core.NewTopic(name, 1), settings, true)
	}
	return a.putTopic(core.NewTopic(name, a.core.DefaultQueues()), settings, true)
}

// UpdateTopic changes the settings that are given. More queues send keys elsewhere, so it adds the
// topic to the groups that lack it only if their number is named.
func (a *Admin) UpdateTopic(name string, settings api.TopicSettings) (api.Topic, error) {
	existing, err := a.existingTopic(name)
	if err != nil {
		return existing, err
	}
	model, _ := a.core.GroupNamed(existing.Brokers[0]).Tables().Topic(name)
	return a.putTopic(model.Asked(), settings, settings.Queues != nil)
}

// putTopic applies settings in each group that has the topic, or everywhere. One that lacks it starts from model.
func (a *Admin) putTopic(model fsm.Topic, settings api.TopicSettings, everywhere bool) (api.Topic, error) {
	err := a.core.EachGroup(func(g *core.Group) error {
		if _, exists := g.Tables().Topic(model.Name); !exists && !everywhere {
			return nil
		}
		return g.PutTopic(a.ctx, model.Name, func(topic *fsm.Topic) error {
			if topic.Queues() == 0 {
				*topic = model
			}
			return apply(settings, topic)
		})
	})
	return a.summarize(model.Name), err
}

func apply(settings api.TopicSettings, topic *fsm.Topic) error {
	if queues := settings.Queues; queues != nil {
		topic.ReadQueues, topic.WriteQueues = *queues, *queues
	}
	for bit, wanted := range map[int32]*bool{protocol.PermRead: settings.Readable, protocol.PermWrite: settings.Writable} {
		if wanted != nil {
			if topic.Perm &^= bit; *wanted {
				topic.Perm |= bit
			}
		}
	}
	for target, text := range map[*time.Duration]*string{&topic.Retention: settings.Retention, &topic.DedupWindow: settings.DedupWindow} {
		if text != nil {
			var err error
			if *target, err = notation.ParseRetention(*text); err != nil {
				return core.Invalid.Errorf("%.60q is no duration; give one such as 30s, 12h or 7d, 0 for none, or for a retention forever", *text)
			}
		}
	}
	return nil
}

// DeleteTopic removes a topic that exists.
func (a *Admin) DeleteTopic(name string) error {
	if _, err := a.existingTopic(name); err != nil {
		return err
	}
	return a.DeleteTopicEverywhere(name)
}

// DeleteTopicEverywhere removes a topic from each group that has it.
func (a *Admin) DeleteTopicEverywhere(name string) error {
	return a.core.EachGroup(func(g *core.Group) error { return g.DeleteTopic(name) })
}

// TopicsHere returns the settings of the group's topics.
func (a *Admin) TopicsHere() ([]fsm.Topic, error) {
	err := a.group.Refresh(a.ctx)
	return a.group.Tables().Topics(), err
}

// DeleteTopicHere removes a topic from the group alone.
func (a *Admin) DeleteTopicHere(name string) error { return a.group.DeleteTopic(name) }

// PutTopicHere acts on the group alone, as on one RocketMQ broker. It returns a remark if the topic is
// left with more readable queues than were asked for.
func (a *Admin) PutTopicHere(edit Edit[fsm.Topic]) (remark string, _ error) {
	var asked int32
	err := a.group.PutTopic(a.ctx, edit.Name, func(topic *fsm.Topic) error {
		err := edit.Apply(topic)
		asked = topic.ReadQueues
		return err
	})
	stored, _ := a.group.Tables().Topic(edit.Name)
	if err != nil || stored.ReadQueues <= asked {
		return "", err
	}
	then := "they go when those have expired"
	if stored.Draining == 0 {
		then = "repeat the request when those have expired"
	}
	remark = fmt.Sprintf("topic %q keeps %d read queues on %s in place of %d, because the others hold messages; %s",
		edit.Name, stored.ReadQueues, a.group.Name(), asked, then)
	a.core.Logger.Warn("removed queues stay readable", "reason", remark)
	return remark, nil
}

// PutTopicsHere checks every topic before it changes any.
func (a *Admin) PutTopicsHere(edits []Edit[fsm.Topic]) (remarks []string, _ error) {
	if err := tryEdits("topic", edits, func(name string) fsm.Topic { return fsm.Topic{Name: name} }, core.CheckTopic); err != nil {
		return nil, err
	}
	for _, edit := range edits {
		if remark, err := a.PutTopicHere(edit); err != nil {
			return nil, err
		} else if remark != "" {
			remarks = append(remarks, remark)
		}
	}
	return remarks, nil
}
