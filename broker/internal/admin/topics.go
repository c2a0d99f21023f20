package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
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

func (a *API) listTopics(r *request) (any, error) {
	if err := a.refresh(r.ctx); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, g := range a.core.Groups() {
		for _, topic := range g.Tables().Topics() {
			names[topic.Name] = true
		}
	}
	topics := []api.Topic{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if topic := a.summarize(name); len(topic.Brokers) > 0 {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}

func (a *API) summarize(name string) api.Topic {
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
		sum.StoredPerSecond += a.stats.Rise(g, stats.Key{Figure: stats.Stored, Topic: name}, stats.Minute).PerSecond
	}
	return sum
}

func settingsOf(topic fsm.Topic) api.TopicSettings {
	text := func(d time.Duration) *string {
		if d == 0 {
			return nil
		}
		return new(notation.FormatRetention(d, time.Duration.String))
	}
	return api.TopicSettings{
		Queues: new(topic.Asked().Queues()), Readable: new(topic.Perm&protocol.PermRead != 0), Writable: new(topic.Perm&protocol.PermWrite != 0),
		Retention: text(topic.Retention), DedupWindow: text(topic.DedupWindow),
	}
}

// existingTopic refreshes the replicas, and sums a topic up.
func (a *API) existingTopic(r *request, name string) (api.Topic, error) {
	if err := cmp.Or(core.CheckTopicName(name), a.refresh(r.ctx)); err != nil {
		return api.Topic{}, err
	}
	topic := a.summarize(name)
	if len(topic.Brokers) == 0 {
		return topic, core.NoTopic.Errorf("topic %q does not exist", name)
	}
	return topic, nil
}

func (a *API) describeTopic(r *request) (any, error) {
	described, err := a.existingTopic(r, r.name)
	if err != nil {
		return nil, err
	}
	for _, g := range a.core.Groups() {
		topic, _ := g.Tables().Topic(r.name)
		for queue := range topic.Queues() {
			listed := queueOf(g, queue, g.Store().Bounds(r.name, queue))
			listed.Draining = queue >= topic.Asked().Queues()
			described.QueueList = append(described.QueueList, listed)
		}
	}
	described.ConsumerGroups = stats.SurveyAll(r.ctx, a.core).Consumers(r.name)
	return described, nil
}

func queueOf(g *core.Group, queue int32, bounds store.Bounds) api.Queue {
	return api.Queue{Broker: g.Name(), Queue: queue, MinOffset: int64(bounds.Min), MaxOffset: int64(bounds.Max)}
}

func (a *API) createTopic(r *request) (any, error) {
	if _, err := a.existingTopic(r, r.name); core.KindOf(err) != core.NoTopic {
		return nil, cmp.Or(err, core.Conflict.Errorf("topic %q exists already; update it instead", r.name))
	}
	if strings.HasPrefix(r.name, protocol.DeadLetterPrefix) { // dead letters go to queue 0
		return a.putTopic(r, core.NewTopic(r.name, 1))
	}
	return a.putTopic(r, core.NewTopic(r.name, a.core.DefaultQueues()))
}

func (a *API) updateTopic(r *request) (any, error) {
	existing, err := a.existingTopic(r, r.name)
	if err != nil {
		return nil, err
	}
	model, _ := a.group(existing.Brokers[0]).Tables().Topic(r.name)
	return a.putTopic(r, model.Asked())
}

// putTopic applies the request's settings in every group. One that lacks the topic starts from model.
// More queues send keys elsewhere, so an update adds them only if it names their number.
func (a *API) putTopic(r *request, model fsm.Topic) (any, error) {
	var settings api.TopicSettings
	if err := r.decode(&settings); err != nil {
		return nil, err
	}
	err := a.core.EachGroup(func(g *core.Group) error {
		if _, exists := g.Tables().Topic(r.name); !exists && r.Method == http.MethodPatch && settings.Queues == nil {
			return nil
		}
		return g.PutTopic(r.ctx, r.name, func(topic *fsm.Topic) error {
			if topic.Queues() == 0 {
				*topic = model
			}
			return apply(settings, topic)
		})
	})
	return a.summarize(r.name), err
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

func (a *API) deleteTopic(r *request) (any, error) {
	if _, err := a.existingTopic(r, r.name); err != nil {
		return nil, err
	}
	return done, a.core.EachGroup(func(g *core.Group) error { return g.DeleteTopic(r.name) })
}

// group returns the group of a broker name, or nil.
func (a *API) group(name string) *core.Group {
	groups := a.core.Groups()
	if i := slices.IndexFunc(groups, func(g *core.Group) bool { return g.Name() == name }); i >= 0 {
		return groups[i]
	}
	return nil
}
