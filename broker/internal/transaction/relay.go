package transaction

import (
	"context"
	"errors"

	"github.com/raftmq/raftmq/broker/internal/core"
)

// relayedVerdict is a verdict for another node, which cannot ask about the producer's rights.
type relayedVerdict struct {
	Verdict
	// Allowed is a topic that the producer may send to.
	Allowed string
}

var errOtherTopic = errors.New("the transaction is in another topic")

// DecideIn is Decide on any node. likely is the half's topic, if the caller knows it.
func (s *Service) DecideIn(ctx context.Context, b *core.Broker, likely string, verdict Verdict) error {
	if g := b.Local(); g != nil {
		return s.Decide(ctx, g, verdict)
	}
	return s.core.Insist(ctx, func() error {
		for request := (relayedVerdict{verdict, likely}); ; {
			if request.Allowed != "" {
				if err := verdict.MaySend(request.Allowed); err != nil {
					return err
				}
			}
			topic, err := s.decide.In(ctx, b, request)
			if request.Allowed = topic; err != nil || topic == "" {
				return err
			}
		}
	})
}

// serveRelayed decides nothing if the half's topic is not the one allowed, and then returns that topic.
func (s *Service) serveRelayed(ctx context.Context, g *core.Group, request relayedVerdict) (other string, _ error) {
	request.MaySend = func(topic string) error {
		if topic != request.Allowed {
			other = topic
			return errOtherTopic
		}
		return nil
	}
	if err := s.Decide(ctx, g, request.Verdict); !errors.Is(err, errOtherTopic) {
		return "", err
	}
	return other, nil
}
