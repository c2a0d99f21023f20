package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// listedAtOnce bounds the topics in one command.
const listedAtOnce = 2000

// lister is the duty of a group's leader to keep the metadata's directory in line with the group: its
// leader, its size and its topics. It also creates the topics that have been placed there.
type lister struct {
	*Group
	wake    loop.Signal
	blocked loop.Notice

	mu sync.Mutex
	// changed are the topics that may be out of line. They are noted only while term is set.
	changed map[string]bool
	// term is the one in which all the others have been compared, or 0.
	term uint64
}

func newLister(g *Group) *lister {
	l := &lister{Group: g, wake: loop.NewSignal()}
	g.lister.Store(l)
	g.OnOpen(func(f *fsm.FSM) {
		l.noteAll()
		f.Watch(func(event fsm.Event) {
			switch event := event.(type) {
			case fsm.TopicChanged:
				l.note(event.Topic)
			case fsm.Restored:
				l.noteAll()
			}
		})
	})
	return l
}

// note says that a topic has changed, in the group or in the directory.
func (l *lister) note(topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term != 0 {
		l.changed[topic] = true
		l.wake.Notify()
	}
}

// noteAll says that anything may have.
func (l *lister) noteAll() {
	l.begin(0)
	l.wake.Notify()
}

func (l *lister) begin(term uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.term, l.changed = term, map[string]bool{}
}

func (l *lister) comparedIn() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term
}

// check is the reconciler's call while it leads. It never waits.
func (l *lister) check() {
	if l.groups.metadata.hasMoved() && !l.space.Stuck() {
		if leader := l.leaderNote(); l.comparedIn() != leader.Term || l.isNews(leader) {
			l.wake.Notify()
		}
	}
}

func (l *lister) leaderNote() *fsm.NoteLeader {
	leadership := fsm.Leadership{Group: l.index, ClusterID: l.roster.Current().ClusterID, Term: l.replica().Term()}
	return &fsm.NoteLeader{Leadership: leadership, Leader: l.config.Name, Bytes: l.bytes()}
}

// isNews counts a size only once it differs by a quarter and a segment.
func (l *lister) isNews(n *fsm.NoteLeader) bool {
	known := l.groups.metadata.FSM().GroupNote(l.index)
	return known.Leadership != n.Leadership || known.Leader != n.Leader ||
		max(n.Bytes-known.Bytes, known.Bytes-n.Bytes) > known.Bytes/4+l.roster.Current().SegmentBytes
}

func (l *lister) run(context.Context) {
	for {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
			return
		}
		var err error
		if !l.groups.metadata.hasMoved() || !l.IsLeader() {
			l.begin(0)
		} else if err = l.list(l.ctx); err != nil {
			l.begin(0) // the reconciler's next check has all compared again
			_ = loop.Sleep(l.ctx, loop.Tick/4)
		}
		if l.ctx.Err() == nil {
			l.blocked.Report(l.log, slog.LevelInfo, "the group's routes are not up to date", err)
		}
	}
}

func (l *lister) list(ctx context.Context) error {
	metadata, leader := l.groups.metadata.group(), l.leaderNote()
	if !l.IsLeader() { // then the term may be another's
		return nil
	}
	if l.isNews(leader) {
		if err := errors.Join(metadata.commit(ctx, leader), metadata.AwaitReadIndex(ctx)); err != nil {
			return err
		}
	}
	if l.comparedIn() == leader.Term {
		return l.listEach(ctx, leader.Leadership, l.takeChanged())
	}
	l.begin(leader.Term)
	if err := errors.Join(l.AwaitReadIndex(ctx), metadata.AwaitReadIndex(ctx)); err != nil {
		return err
	}
	names := metadata.FSM().ListedTopics()
	for _, topic := range l.FSM().Topics() {
		names = append(names, topic.Name)
	}
	slices.Sort(names)
	if err := l.listEach(ctx, leader.Leadership, slices.Compact(names)); err != nil || metadata.FSM().GroupNote(l.index).Listed {
		return err
	}
	return metadata.commit(ctx, &fsm.ListTopics{Leadership: leader.Leadership, Complete: true})
}

func (l *lister) takeChanged() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.changed {
		names = append(names, name)
	}
	l.changed = map[string]bool{}
	return names
}

// listEach leaves the local metadata with all that it has listed, so that the next comparison can trust it.
func (l *lister) listEach(ctx context.Context, leadership fsm.Leadership, names []string) error {
	metadata := l.groups.metadata.group()
	for some := range slices.Chunk(names, listedAtOnce) {
		create, list := metadata.FSM().PlanListing(leadership, l.FSM().GroupView, some)
		refused, err := l.create(ctx, create) // each comes back as a change
		if err != nil {
			return err
		}
		if len(refused) > 0 && list == nil {
			list = &fsm.ListTopics{Leadership: leadership}
		}
		if list != nil {
			list.Refused = refused
			if err := errors.Join(metadata.commit(ctx, list), metadata.AwaitReadIndex(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}

// create returns the names of the topics that the group has refused.
func (l *lister) create(ctx context.Context, topics []*fsm.PutTopic) (refused []string, err error) {
	for i, outcome := range loop.Parallel(topics, func(_ int, command *fsm.PutTopic) error { return l.commit(ctx, command) }) {
		if _, isRefusal := errors.AsType[fsm.Refusal](outcome); isRefusal {
			refused = append(refused, topics[i].Topic.Name)
		} else if outcome != nil {
			err = outcome
		}
	}
	return refused, err
}
