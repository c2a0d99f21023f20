package service

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// Start runs the duties, opens the front ends' ports, and returns when this node can serve every group that it holds.
func (s *Set) Start(ctx context.Context, frontEnds ...FrontEnd) error {
	s.frontEnds = frontEnds
	if err := s.checkDeclaredTopics(); err != nil {
		return err
	}
	// Groups open side by side, now or when the cluster gains them. Only the first ones can fail Start.
	initial := s.core.Metadata.Roster()
	awaited, opened := 0, make(chan error, len(initial.Groups))
	s.core.OnBroker(func(b *core.Broker) {
		isInitial := b.Index() < len(initial.Groups)
		if isInitial { // so this is Start's goroutine
			awaited++
		}
		s.core.Go(func(ctx context.Context) {
			if err := s.openGroup(ctx, b); isInitial {
				opened <- err
			} else if err != nil && ctx.Err() == nil {
				s.core.Logger.Error("this node cannot serve a new group", "group", b.Name(), "error", err)
			}
		})
	})
	s.core.Start()
	for range awaited {
		select {
		case err := <-opened:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.core.OpenToRelays()
	if err := s.insist(ctx, "the declared topics", func() error { return s.createDeclaredTopics(ctx) }); err != nil {
		return err
	}
	s.stats.Start(ctx)
	s.config.Metrics.MustRegister(s.state)
	s.core.Go(s.disconnectWhileCutOff)
	s.core.OnDrain(s.awaitClientsGone)
	return s.eachFrontEnd(FrontEnd.Open)
}

// leaderlessPatience is how long a group without a leader may keep a node from serving the others.
const leaderlessPatience = 10 * time.Second

// openGroup waits until the local replica, if there is to be one, is up to date. Then it takes the group's clients.
func (s *Set) openGroup(ctx context.Context, b *core.Broker) error {
	prepare, led := func() error { return s.prepareGroup(ctx, b) }, time.Now()
	if err := s.insist(ctx, b.Name(), func() error {
		if b.Leader() != "" || !s.core.Metadata.Roster().HasDirectory() {
			led = time.Now()
		}
		if time.Since(led) < leaderlessPatience {
			return prepare()
		}
		err := s.prepareMetadata(ctx)
		if err == nil {
			s.core.Logger.Warn("a group has no leader, so this node starts without it", "group", b.Name())
			s.core.Go(func(ctx context.Context) { _ = s.insist(ctx, b.Name(), prepare) })
		}
		return err
	}); err != nil {
		return err
	}
	return s.eachFrontEnd(func(f FrontEnd) error { return f.OpenGroup(Group{b}) })
}

// insist repeats a step of the start for as long as it fails as Unavailable.
func (s *Set) insist(ctx context.Context, subject string, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		if err == nil {
			return nil
		} else if core.KindOf(err) != core.Unavailable {
			return fmt.Errorf("%s: %w", subject, err)
		}
		if attempt%12 == 1 {
			s.core.Logger.Info("waiting for a majority of the group's nodes, or for this replica to catch up", "group", subject, "reason", err)
		}
		if loop.Sleep(ctx, 50*time.Millisecond) != nil {
			return ctx.Err()
		}
	}
}

func (s *Set) prepareGroup(ctx context.Context, b *core.Broker) error {
	g := b.Local()
	if g != nil {
		if err := g.Refresh(ctx); err != nil {
			return err
		}
	} else if b.HeldBy(s.core.NodeName) {
		return core.Unavailable.Errorf("its replica is not open yet")
	}
	if err := s.prepareMetadata(ctx); err != nil || g == nil {
		return err
	}
	return createStandardTopics(ctx, g)
}

// prepareMetadata waits for the latest users, of whom an old replica may know a wrong password, and for the settings.
func (s *Set) prepareMetadata(ctx context.Context) error {
	if err := s.core.Metadata.Refresh(ctx); err != nil {
		return err
	}
	select {
	case <-s.settings.Settled():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the duties, and answers held requests with an error. Other requests go on working.
func (s *Set) Close() {
	s.stopping.Store(true)
	s.core.Close()
}

// Topic declares a topic.
type Topic struct {
	Name string
	// Queues is the count in each group; 0 means as many as an auto-created topic gets.
	Queues int
	// Retention, unless 0, is how long the topic's messages are kept, in place of the cluster's time.
	Retention time.Duration
}

func (t Topic) settings(defaultQueues int32) fsm.Topic {
	topic := core.NewTopic(t.Name, defaultQueues)
	if t.Queues != 0 {
		topic = core.NewTopic(t.Name, int32(min(t.Queues, math.MaxInt32)))
	}
	topic.Retention = t.Retention
	return topic
}

// declares reports whether a stored topic has those settings of a declared one that a file can name.
func declares(declared, stored fsm.Topic) bool {
	return stored.ReadQueues == declared.ReadQueues && stored.WriteQueues == declared.WriteQueues && stored.Retention == declared.Retention
}

func (s *Set) checkDeclaredTopics() error {
	for _, declared := range s.config.Topics {
		if err := core.CheckTopic(declared.settings(1)); err != nil {
			return fmt.Errorf("declared topics: %w", err)
		}
	}
	return nil
}

// createStandardTopics gives a group those that clients take for granted.
func createStandardTopics(ctx context.Context, g *core.Group) error {
	names := slices.DeleteFunc(g.Broker.StandardTopics(), func(name string) bool { return core.CheckTopic(core.NewTopic(name, 1)) != nil })
	err := errors.Join(loop.Parallel(names, func(_ int, name string) error { return g.EnsureTopic(core.NewTopic(name, 1)) })...)
	if errors.Is(err, fsm.ErrRetired) {
		return nil
	} else if err != nil {
		return err
	}
	return g.AwaitListed(ctx, names...)
}

// createDeclaredTopics changes none that exists, or a node with an old file would undo an operator's work.
func (s *Set) createDeclaredTopics(ctx context.Context) error {
	if len(s.config.Topics) == 0 {
		return nil
	}
	if err := s.core.RefreshPlaces(ctx); err != nil {
		return err
	}
	for _, declared := range s.config.Topics {
		topic := declared.settings(s.core.DefaultQueues())
		places := s.core.Places(topic.Name)
		if len(places) == 0 || !s.core.Metadata.Roster().HasDirectory() && len(places) < len(s.core.Brokers()) { // which an earlier try may have left
			if err := s.core.PlaceTopic(ctx, fsm.PlaceTopic{Topic: topic}, s.core.DefaultGroups()); err != nil {
				return err
			}
		}
		if at := slices.IndexFunc(places, func(p core.Place) bool { return !declares(topic, p.Topic.Asked()) }); at >= 0 {
			s.core.Logger.Warn("a declared topic exists with other settings, which stay; change it with `raftmq topic update`",
				"group", places[at].Broker.Name(), "topic", topic.Name)
		}
	}
	for _, declared := range s.config.Topics { // another node may be creating it just now
		_, _ = s.core.Route(ctx, declared.Name, false)
	}
	return nil
}
