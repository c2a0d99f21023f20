package configure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/settings"
)

const (
	flagsService = "settings.flags.v1"
	tableService = "settings.table.v1"
	callTimeout  = time.Second

	// A member of an older release is asked as a client would ask, so seldom; and the client's way may be barred.
	olderInterval = 30 * time.Second
	olderTimeout  = 5 * time.Second
)

var errTooFewFlags = errors.New("too few members have told their flags")

func (s *Service) serveFlags(context.Context, string, []byte) ([]byte, error) {
	_, flags := s.known()
	return json.Marshal(flags)
}

// gather returns the flags of the running members that answer. It fails if those are no majority, and more may yet answer.
func (s *Service) gather(ctx context.Context, m nodeinfo.Membership) (map[string]settings.Texts, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, own := s.known()
	var (
		self    = s.core.NodeName
		mu      sync.Mutex
		reports = map[string]settings.Texts{self: own}
		silence error
		calls   sync.WaitGroup
	)
	for member, level := range m.Running {
		if member == self {
			continue
		}
		calls.Go(func() {
			flags, err := s.ask(ctx, member, level)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				silence = fmt.Errorf("%w; %s: %w", errTooFewFlags, member, err)
			} else if flags != nil {
				reports[member] = flags
			}
		})
	}
	calls.Wait()
	if 2*len(reports) > len(m.Names) {
		return reports, nil
	}
	return reports, silence
}

// ask returns neither flags nor an error for a member that is not worth waiting for.
func (s *Service) ask(ctx context.Context, member string, level int) (flags settings.Texts, err error) {
	if level < tableLevel {
		return s.askOlder(ctx, member)
	}
	answer, err := s.core.Network.Call(ctx, member, flagsService, nil)
	if err == nil {
		err = json.Unmarshal(answer, &flags)
	}
	return flags, err
}

// olderMembers remembers what those of an older release have said.
type olderMembers struct {
	mu      sync.Mutex
	answers map[string]olderAnswer
}

type olderAnswer struct {
	flags settings.Texts // nil if it has never answered
	at    time.Time      // of its answer, or else of the first attempt
}

func (o *olderMembers) of(member string) olderAnswer {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.answers == nil {
		o.answers = map[string]olderAnswer{}
	}
	if _, tried := o.answers[member]; !tried {
		o.answers[member] = olderAnswer{at: time.Now()}
	}
	return o.answers[member]
}

func (o *olderMembers) note(member string, flags settings.Texts) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answers[member] = olderAnswer{flags, time.Now()}
}

func (s *Service) askOlder(ctx context.Context, member string) (settings.Texts, error) {
	if last := s.older.of(member); last.flags != nil && time.Since(last.at) < olderInterval {
		return last.flags, nil
	}
	answered, flags, err := s.config.AskOlder(ctx, member)
	if err == nil {
		s.older.note(answered, flags)
		err = fmt.Errorf("%.70q answered at its address", answered)
	}
	if last := s.older.of(member); last.flags != nil || time.Since(last.at) >= olderTimeout {
		return last.flags, nil
	}
	return nil, err
}

// pushTable has a committed table in force on the members that answer, however far behind their replicas are.
func (s *Service) pushTable(ctx context.Context, members []string, table settings.Table) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := codec.Append(nil, &table)
	var calls sync.WaitGroup
	for _, member := range members {
		calls.Go(func() { _, _ = s.core.Network.Call(ctx, member, tableService, request) }) // it has the log to learn from too
	}
	calls.Wait()
}

func (s *Service) receiveTable(_ context.Context, _ string, request []byte) ([]byte, error) {
	var table settings.Table
	err := codec.Decode(request, &table)
	if err == nil {
		s.adopt(table)
	}
	return nil, err
}
