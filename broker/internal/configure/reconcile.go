package configure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/settings"
)

const (
	// tableLevel is the feature level from which the cluster stores its settings.
	tableLevel = 2
	tick       = time.Second
	startRetry = 50 * time.Millisecond
)

func (s *Service) run(ctx context.Context) {
	for attempt := 1; !s.isSettled(); attempt++ {
		err := s.reconcile(ctx, nil)
		if err == nil {
			s.change(func() { close(s.settled) })
			break
		}
		if errors.Is(err, errTooFewFlags) && attempt%100 == 0 {
			s.core.Logger.Info("waiting to learn the cluster's settings", "reason", err)
		}
		if loop.Sleep(ctx, startRetry) != nil {
			return
		}
	}
	for {
		s.maintain(ctx)
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-metronome.Next(tick):
		}
	}
}

// maintain does what is left to do. What fails is tried again at the next tick.
func (s *Service) maintain(ctx context.Context) {
	m := s.core.Members.Membership()
	table, flags := s.known()
	switch {
	case m.Level < tableLevel:
		_ = s.pollFlags(ctx, m)
		return
	case table.Version == 0, // the level has just risen
		!maps.Equal(table.Nodes[s.core.NodeName], flags), s.highestGroupVersion() > table.Version, hasFormerMember(table, m):
		_ = s.reconcile(ctx, nil)
	default:
		s.change(func() { s.members = m.Names })
	}
	for _, g := range s.core.Groups() {
		if g.IsLeader() {
			_ = copyVersion(ctx, g.Broker, table.Version)
		}
	}
}

// hasFormerMember reports whether the table has the flags of a former member. A later node of its name would seem to have changed them.
func hasFormerMember(table settings.Table, m nodeinfo.Membership) bool {
	for name := range table.Nodes {
		if !slices.Contains(m.Names, name) {
			return true
		}
	}
	return false
}

// highestGroupVersion may exceed the settings' version after a restore or a recovery, which take each group at another moment.
func (s *Service) highestGroupVersion() (version int64) {
	for _, g := range s.core.Groups() {
		version = max(version, g.Tables().SettingsVersion())
	}
	return version
}

// copyVersion makes a group refuse what was planned under older settings.
func copyVersion(ctx context.Context, b *core.Broker, version int64) error {
	if g := b.Local(); g != nil && g.Tables().SettingsVersion() >= version {
		return nil
	}
	return b.Do(ctx, &fsm.NoteSettings{Version: version})
}

// pollFlags stands in for the table below tableLevel: what a majority's flags say now is in force.
func (s *Service) pollFlags(ctx context.Context, m nodeinfo.Membership) error {
	reports, err := s.gather(ctx, m)
	s.change(func() {
		if s.table.Version == 0 {
			s.members, s.table = m.Names, settings.Table{Nodes: s.table.Nodes}.Report(m.ClusterID, m.Names, reports)
		}
	})
	return err
}

// An edit is an administrator's change to a table that holds the members' present flags.
type edit func(settings.Table, nodeinfo.Membership) (settings.Table, error)

// reconcile stores the flags of all members that answer, and then the edit, if there is one. Taking all
// flags at once keeps a cluster that restarts with new ones from acting on the old meanwhile.
func (s *Service) reconcile(ctx context.Context, change edit) error {
	for {
		if err := s.reconcileOnce(ctx, change); !errors.Is(err, fsm.ErrSettingsChanged) {
			return err
		}
	}
}

func (s *Service) reconcileOnce(ctx context.Context, change edit) error {
	metadata := s.core.Metadata
	copied := s.highestGroupVersion()
	if err := metadata.Refresh(ctx); err != nil {
		return err
	}
	m, stored := s.core.Members.Membership(), metadata.Tables().Settings()
	if m.Level < tableLevel {
		if change != nil {
			return core.Conflict.Errorf("the cluster cannot store settings yet: %w", fsm.ErrLevelTooLow)
		}
		return s.pollFlags(ctx, m)
	}
	// The flags are read after the table, so the swap fails if a member has reported newer ones.
	reports, err := s.gather(ctx, m)
	if err != nil && (!s.isSettled() || stored.Version == 0) {
		return err
	}
	next := stored.Report(m.ClusterID, m.Names, reports)
	if change != nil {
		if next, err = change(next, m); err != nil {
			return err
		}
	}
	if !next.Equal(stored) || copied > stored.Version {
		next.Version = max(stored.Version, copied) + 1
		if err := metadata.Do(&fsm.PutSettings{Replaces: stored.Version, Table: next}, nil); err != nil {
			return err
		}
	}
	s.change(func() { s.members = m.Names })
	s.adopt(next)
	if !maps.Equal(next.InForce(m.Names), stored.InForce(m.Names)) {
		s.pushTable(ctx, slices.Collect(maps.Keys(m.Running)), next)
	}
	return nil
}
