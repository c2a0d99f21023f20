package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func init() { features["Transaction"] = onlyCommittedMessagesAreDelivered }

// ledger gives the verdict that a body starts with; for a "late" body only when it is asked back.
type ledger struct{ checked sync.Map }

func (*ledger) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	if strings.Contains(string(m.Body), "late") {
		return primitive.UnkonwnState
	}
	return verdictOf(m.Body)
}

func (l *ledger) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	l.checked.Store(string(m.Body), true)
	return verdictOf(m.Body)
}

func verdictOf(body []byte) primitive.LocalTransactionState {
	if strings.HasPrefix(string(body), "commit") {
		return primitive.CommitMessageState
	}
	return primitive.RollbackMessageState
}

func onlyCommittedMessagesAreDelivered(s *scenario) {
	c := s.consume(goclient.Subscription{})
	var book ledger
	p, err := rocketmq.NewTransactionProducer(&book,
		goclient.ProducerOptions(s.cluster.NameServers(), producerOptions(producer.WithGroupName(s.topic))...)...)
	require.NoError(s, err)
	require.NoError(s, p.Start())
	defer func() { require.NoError(s, p.Shutdown()) }()

	var sent []string
	sendEachKind := func(round string) {
		for _, kind := range []string{"rollback-late", "rollback-now", "commit-late", "commit-now"} {
			for _, body := range s.oneEach(kind + "-" + round) {
				s.deliver(body, func(m *primitive.Message) error {
					_, err := p.SendMessageInTransaction(context.Background(), m)
					return err
				})
				sent = append(sent, body)
			}
		}
	}
	containing := func(word string) []string {
		return slices.DeleteFunc(slices.Clone(sent), func(body string) bool { return !strings.Contains(body, word) })
	}

	sendEachKind("before")
	c.Await(containing("commit")...)
	s.failover(func() { sendEachKind("during") })
	sendEachKind("after")
	harness.Eventually(s, "check-backs", func() error {
		for _, body := range containing("late") {
			if _, checked := book.checked.Load(body); !checked {
				return fmt.Errorf("none came for %s", body)
			}
		}
		return nil
	})
	c.Await(containing("commit")...)
	s.requireStoredOnce(containing("commit"))
}
