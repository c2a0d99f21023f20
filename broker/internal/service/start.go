package service

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/metrics"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// Start runs the duties, opens the front ends' ports, and returns when every group can serve.
func (s *Set) Start(ctx context.Context, frontEnds ...FrontEnd) error {
	s.frontEnds = frontEnds
	if err := s.checkDeclaredTopics(); err != nil {
		return err
	}
	// Groups open side by side, now or when the cluster gains them. Only the first ones can fail Start.
	initial := len(s.core.Directory.Groups())
	opened := make(chan error, initial)
	s.core.OnGroup(func(g *core.Group) {
		s.core.Go(func(ctx context.Context) {
			if err := s.openGroup(ctx, g); g.Index() < initial {
				opened <- err
			} else if err != nil && ctx.Err() == nil {
				s.core.Logger.Error("this node cannot serve a new group", "group", g.Name(), "error", err)
			}
		})
	})
	s.core.Start()
	for range initial {
		select {
		case err := <-opened:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.stats.Start(ctx)
	s.config.Metrics.MustRegister(metrics.State{Core: s.core, Connections: s.routedSessions.Load})
	s.core.Go(s.disconnectWhileCutOff)
	s.core.OnDrain(s.awaitClientsGone)
	return s.eachFrontEnd(FrontEnd.Open)
}

// openGroup waits until the local replica is up to date, then takes the group's clients.
func (s *Set) openGroup(ctx context.Context, g *core.Group) error {
	for attempt := 0; ; attempt++ {
		err := s.prepareGroup(ctx, g)
		if err == nil {
			return s.eachFrontEnd(func(f FrontEnd) error { return f.OpenGroup(Group{g}) })
		}
		if core.KindOf(err) != core.Unavailable {
			return fmt.Errorf("group %s: %w", g.Name(), err)
		}
		if attempt%12 == 1 {
			s.core.Logger.Info("waiting for a majority of the group's nodes, or for this replica to catch up", "group", g.Name())
		}
		if loop.Sleep(ctx, 50*time.Millisecond) != nil {
			return ctx.Err()
		}
	}
}

func (s *Set) prepareGroup(ctx context.Context, g *core.Group) error {
	// The metadata has the users, of whom an old replica may know a wrong password.
	if err := cmp.Or(g.Refresh(ctx), s.core.Metadata.Refresh(ctx)); err != nil {
		return err
	}
	select {
	case <-s.settings.Settled():
		return s.createDeclaredTopics(g)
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

// createDeclaredTopics gives a group the topics that clients take for granted, and the configured
// ones. It changes none that exists, or a node with an old file would undo an operator's work.
func (s *Set) createDeclaredTopics(g *core.Group) error {
	for _, name := range g.StandardTopics() {
		if topic := core.NewTopic(name, 1); core.CheckTopic(topic) == nil {
			if err := g.EnsureTopic(topic); err != nil {
				return err
			}
		}
	}
	for _, declared := range s.config.Topics {
		topic := declared.settings(s.core.DefaultQueues())
		if stored, exists := g.Tables().Topic(topic.Name); exists && !declares(topic, stored.Asked()) {
			s.core.Logger.Warn("a declared topic exists with other settings, which stay; change it with `raftmq topic update`",
				"group", g.Name(), "topic", topic.Name)
		}
		if err := g.EnsureTopic(topic); err != nil {
			return err
		}
	}
	return nil
}
