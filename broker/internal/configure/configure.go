// Package configure keeps a node's settings those of its cluster. It reports the node's flags, makes
// an administrator's changes, and puts the outcome in force. Package settings has the rules.
package configure

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/internal/settings"
)

// Config describes a node.
type Config struct {
	// Flags are the node's own, and Defaults the values of what nobody has set.
	Flags    settings.Texts
	Defaults settings.Values
	// Secured says that the cluster has a secret, and so an administrator.
	Secured bool
	// AskOlder finds out some flags of a member whose release does not report them. Another may answer in its place.
	AskOlder func(ctx context.Context, member string) (answered string, flags settings.Texts, err error)
	// OnEnforce is called when access control comes on. It must not block.
	OnEnforce func()
}

// Service runs on every node.
type Service struct {
	core   *core.Core
	config Config
	wake   loop.Signal
	// settled is closed once the node has learnt the cluster's settings, and the cluster its flags.
	settled chan struct{}
	older   olderMembers

	mu      sync.Mutex
	flags   settings.Texts
	members []string
	// table is the newest that is known to be committed. Below feature level 2 none is stored, and this
	// one, of version 0, is made of what the members say.
	table   settings.Table
	inForce settings.Texts
}

// Serve makes c obey the cluster's settings. Until they are known it deletes nothing and trusts nobody.
func Serve(c *core.Core, config Config) *Service {
	s := &Service{core: c, config: config, flags: config.Flags, wake: loop.NewSignal(), settled: make(chan struct{})}
	s.change(func() {})
	c.Network.Handle(flagsService, s.serveFlags)
	c.Network.Handle(tableService, s.receiveTable)
	c.Metadata.Watch(func(event fsm.Event) {
		switch event.(type) {
		case fsm.SettingsChanged, fsm.Restored:
			s.adopt(c.Metadata.Tables().Settings())
		}
	})
	c.OnStart(func() { c.Go(s.run) })
	return s
}

// Settled is closed once core.Settings are the cluster's.
func (s *Service) Settled() <-chan struct{} { return s.settled }

func (s *Service) isSettled() bool {
	select {
	case <-s.settled:
		return true
	default:
		return false
	}
}

// SetFlags replaces the node's flags, as a restart with others would.
func (s *Service) SetFlags(flags settings.Texts) {
	s.change(func() { s.flags = flags })
	s.wake.Notify()
}

// adopt never goes back, as a replica does that is replaced by an empty one.
func (s *Service) adopt(table settings.Table) {
	s.change(func() {
		if table.Version > s.table.Version {
			s.table = table
			s.wake.Notify()
		}
	})
}

func (s *Service) known() (settings.Table, settings.Texts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table, s.flags
}

// change edits what the service knows, and puts the outcome in force.
func (s *Service) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	inForce := s.table.InForce(s.members)
	next := core.Settings{Values: s.config.Defaults.With(inForce), Version: s.table.Version}
	if !s.isSettled() {
		next.Retention, next.RetentionSet, next.RetentionBytes, next.Transactions.MaxChecks, next.ACL = 0, true, 0, math.MaxInt, true
		s.core.SetSettings(next)
		return
	}
	next.ACL = next.ACL || s.flags[settings.ACL.Name] == "true" || s.mayBeEnforced()
	enforced := s.core.Settings().ACL
	s.core.SetSettings(next)
	if next.ACL && !enforced {
		s.config.OnEnforce()
	}
	s.reportChanges(inForce)
}

// mayBeEnforced reports whether the members that could not be asked may well have access control on.
func (s *Service) mayBeEnforced() bool {
	_, source := s.table.Value(settings.ACL.Name, s.members)
	return source == settings.Undecided && s.config.Secured && len(s.core.Metadata.Tables().Users()) > 0
}

// reportChanges tells the log and Status what is new.
func (s *Service) reportChanges(inForce settings.Texts) {
	log := s.core.Logger
	for _, name := range settings.Names() {
		if value := settings.Describe(name, inForce[name]); value != settings.Describe(name, s.inForce[name]) {
			_, source := s.table.Value(name, s.members)
			log.Info("a setting of the cluster is in force", "setting", name, "value", value, "source", source)
		}
	}
	if inForce[settings.ACL.Name] == "true" && !s.config.Secured && !maps.Equal(inForce, s.inForce) {
		log.Warn("the cluster has access control on, and this node has no secret; restart it with --secret-file to act as an administrator")
	}
	s.inForce = inForce

	var dissents []nodeinfo.Dissent
	for _, d := range s.table.Dissents(s.flags, s.members) {
		dissent := nodeinfo.Dissent{Setting: d.Name, Node: d.Flag, Cluster: d.Cluster}
		if dissents = append(dissents, dissent); !slices.Contains(s.core.Health.Dissents(), dissent) {
			log.Warn("the cluster does not follow a flag of this node until a majority changes to it", "setting", d.Name, "here", d.Flag, "cluster", d.Cluster)
		}
	}
	s.core.Health.SetDissents(dissents)
}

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
	if err := core.Each(s.core.Brokers(), func(b *core.Broker) error { return copyVersion(ctx, b, table.Version) }); err != nil {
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
