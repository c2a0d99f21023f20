package configure

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/settings"
)

// Table returns the cluster's settings with every change that was acknowledged before the call, and its members.
func (s *Service) Table(ctx context.Context) (settings.Table, []string, error) {
	metadata := s.core.Metadata
	if err := metadata.Refresh(ctx); err != nil {
		return settings.Table{}, nil, err
	}
	s.adopt(metadata.Tables().Settings())
	table, _ := s.known()
	return table, s.core.Members.Membership().Names, nil
}

// Change sets all the values, as a user wrote them, or none. nil hands a setting back to the members' flags.
// Once it has returned, no group carries out what was planned under the settings before.
func (s *Service) Change(ctx context.Context, values map[string]*string) (err error) {
	if len(values) == 0 {
		return core.Invalid.Errorf("the request names no setting; give a name and a value")
	}
	changes := settings.Texts{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if value := values[name]; value == nil {
			changes[name], err = "", settings.CheckName(name)
		} else {
			changes[name], err = settings.Normalize(name, *value)
		}
		if err != nil {
			return core.Invalid.Errorf("%w", err)
		}
	}
	err = s.reconcile(ctx, func(table settings.Table, m nodeinfo.Membership) (settings.Table, error) {
		return table.Change(changes, m.Names), s.check(changes, table, m)
	})
	if err != nil {
		return err
	}
	table, _ := s.known()
	if err := s.core.EachGroup(func(g *core.Group) error { return copyVersion(g, table.Version) }); err != nil {
		return fmt.Errorf("the change is stored, and not every group has confirmed it: %w", err)
	}
	return nil
}

// check refuses values that this cluster could not honour.
func (s *Service) check(changes settings.Texts, table settings.Table, m nodeinfo.Membership) error {
	values, segment := settings.Values{}.With(changes), notation.FormatSize(m.SegmentBytes)
	if err := settings.CheckMessageSize(int64(values.MaxMessageBytes), m.SegmentBytes); err != nil {
		return core.Invalid.Errorf("%s: the cluster's segment size is fixed, and %w; give less", settings.MaxMessageSize.Name, err)
	}
	if err := settings.CheckRetentionSize(values.RetentionBytes, m.SegmentBytes); err != nil {
		return core.Invalid.Errorf("%s: the cluster's segments have %s; %w", settings.RetentionSize.Name, segment, err)
	}
	flag, _ := table.Majority(settings.ACL.Name, m.Names)
	switch acl := changes[settings.ACL.Name]; {
	case acl == "true" && !s.config.Secured:
		return core.Invalid.Errorf("acl: it needs the cluster secret, which guards the peer port and is the first administrator's password; " +
			"make one with `raftmq secret FILE` and restart every node with --secret-file FILE")
	case acl == "false" && flag == "true":
		return core.Conflict.Errorf("acl: a majority of the nodes has the flag, and each of those goes on enforcing it; take it out of their flags or files instead")
	}
	return nil
}
