package fsm

import (
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() {
	defineCommand[CommitInHistory](231, level2)
	defineCommand[NoteReader](232, level2)
	defineCommand[EnterCluster](233, level2)
}

// Refusals of positions.
var (
	ErrOtherHistory = refusal(230, "the offset dates from before the topic was created again or the cluster was restored; "+
		"ask for the group's offset and read on from there, or use a reset")
	ErrBeyondEnd = refusal(231, "the offset lies beyond the queue's end, and would skip messages that are yet to come")
)

// checkHistory refuses a queue that does not exist, or is not of the topic that the proposer saw.
func (s *state) checkHistory(q ConsumerGroupQueue, history store.TopicID) error {
	if err := s.checkQueue(q.Topic, q.Queue); err != nil {
		return err
	}
	if id, _ := s.store.TopicID(q.Topic); id != history {
		return ErrOtherHistory
	}
	return nil
}

// CommitInHistory is a CommitOffset that must lie in the queue, and in the topic that has the id History.
type CommitInHistory struct {
	CommitOffset
	History store.TopicID
}

// Fields implements codec.Value.
func (o *CommitInHistory) Fields(c *codec.Coder) {
	o.CommitOffset.Fields(c)
	codec.Int(c, &o.History)
}

func (o *CommitInHistory) apply(s *state) (codec.Value, error) {
	if err := s.checkHistory(o.ConsumerGroupQueue, o.History); err != nil {
		return nil, err
	}
	if _, end := s.store.Held(o.Topic, o.Queue); o.Offset > end {
		return nil, ErrBeyondEnd
	}
	if _, err := o.CommitOffset.apply(s); err != nil {
		return nil, err
	}
	if !s.histories.expectsUnknownReaders(s.now) {
		s.histories.forget(o.ConsumerGroupQueue)
	} else if _, err := s.readerState(Reader{ConsumerGroupQueue: o.ConsumerGroupQueue}); err != nil {
		s.emit(err) // an Excess
	}
	return nil, nil
}

// NoteReader says that a reader was served from a position of this history.
type NoteReader struct {
	Reader
	History store.TopicID
}

// Fields implements codec.Value.
func (p *NoteReader) Fields(c *codec.Coder) {
	p.ConsumerGroupQueue.Fields(c)
	codec.String(c, &p.Client)
	codec.Int(c, &p.History)
}

func (p *NoteReader) apply(s *state) (codec.Value, error) {
	if err := s.checkHistory(p.ConsumerGroupQueue, p.History); err != nil {
		return nil, err
	}
	row, err := s.readerState(p.Reader)
	if err != nil {
		return nil, err
	}
	if _, served := row.doubtEnds[p.Queue]; row.doubted && !served {
		ends := s.now
		if p.Client == "" {
			ends += doubtMillis
		}
		put(&row.doubtEnds, p.Queue, ends)
	}
	return nil, nil
}

// EnterCluster says which cluster the group is in. If that is another than before, every reader is doubted.
type EnterCluster struct {
	ID string
	// Successor is the roster's. A group that a recovery left empty cannot tell by itself.
	Successor bool
	// Restored, unless 0, is when the cluster was restored. If that was at level 1, its readers have
	// long been going on in this history.
	Restored int64
}

// Fields implements codec.Value.
func (e *EnterCluster) Fields(c *codec.Coder) {
	codec.String(c, &e.ID)
	codec.Bool(c, &e.Successor)
	codec.Int(c, &e.Restored)
}

func (e *EnterCluster) beginsHistory(t *historyTable) bool {
	return t.cluster != e.ID && (t.cluster != "" || e.Successor || e.Restored > t.trackedSince)
}

func (e *EnterCluster) apply(s *state) (codec.Value, error) {
	t := &s.histories
	if e.beginsHistory(t) {
		t.restoredAt = s.now
		for topic := range s.offsets.rows {
			t.addImpliedRows(s, topic)
		}
		for topic := range t.rows {
			t.each(topic, func(r *readerState) { r.since, r.doubted, r.doubtEnds = s.now, true, nil })
		}
	}
	t.cluster = e.ID
	return nil, nil
}
