// Go is the driver of the stock Go client. Package wire says what it does.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"

	"github.com/raftmq/raftmq/e2e/grpc/wire"
)

var (
	clients, deliveries sync.Map
	lastRef             atomic.Int64
	printing            sync.Mutex
)

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var request wire.Request
		if input.Decode(&request) != nil {
			return
		}
		go func() {
			answer := wire.Answer{Number: request.Number}
			if err := serve(&request, &answer); err != nil {
				answer.Error = err.Error()
			}
			say(answer)
		}()
	}
}

func say(answer wire.Answer) {
	printing.Lock()
	defer printing.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(answer) // the test has ended
}

type client interface {
	Start() error
	GracefulStop() error
}

func serve(r *wire.Request, answer *wire.Answer) (err error) {
	ctx := context.Background()
	known, _ := clients.Load(r.Client)
	delivery, _ := deliveries.Load(r.Ref)
	invisible := time.Duration(r.Invisible) * time.Second
	switch r.Op {
	case "produce", "subscribe", "listen":
		started, err := newClient(r)
		if err != nil {
			return err
		}
		clients.Store(r.Client, started)
		return started.Start()
	case "close":
		return known.(client).GracefulStop()
	case "send":
		return send(ctx, known.(rmq.Producer), r, answer)
	case "recall":
		answer.ID, err = known.(rmq.Producer).Recall(ctx, r.Topic, r.Handle)
		return err
	case "receive":
		views, err := known.(rmq.SimpleConsumer).Receive(ctx, 32, invisible)
		for _, view := range views {
			m := describe(view)
			m.Ref = int(lastRef.Add(1))
			deliveries.Store(m.Ref, view)
			answer.Messages = append(answer.Messages, m)
		}
		return err
	case "ack":
		return known.(rmq.SimpleConsumer).Ack(ctx, delivery.(*rmq.MessageView))
	case "postpone":
		return known.(rmq.SimpleConsumer).ChangeInvisibleDuration(delivery.(*rmq.MessageView), invisible)
	}
	return fmt.Errorf("no operation %q", r.Op)
}

func newClient(r *wire.Request) (client, error) {
	config := &rmq.Config{Endpoint: os.Getenv("ENDPOINT"), ConsumerGroup: r.Group, Credentials: &credentials.SessionCredentials{
		AccessKey: os.Getenv("ACCESS_KEY"), AccessSecret: os.Getenv("SECRET_KEY"),
	}}
	filters := map[string]*rmq.FilterExpression{r.Topic: rmq.NewFilterExpression(r.Filter)}
	if r.SQL {
		filters[r.Topic] = rmq.NewFilterExpressionWithType(r.Filter, rmq.SQL92)
	}
	switch r.Op {
	case "subscribe":
		return rmq.NewSimpleConsumer(config, rmq.WithSimpleSubscriptionExpressions(filters), rmq.WithSimpleAwaitDuration(time.Second))
	case "listen":
		return rmq.NewPushConsumer(config, rmq.WithPushSubscriptionExpressions(filters), rmq.WithPushMessageListener(listener(r.Client)))
	}
	return rmq.NewProducer(config, rmq.WithTopics(r.Topic), rmq.WithTransactionChecker(&rmq.TransactionChecker{
		Check: func(view *rmq.MessageView) rmq.TransactionResolution {
			if view.GetProperties()[wire.Verdict] == "commit" {
				return rmq.COMMIT
			}
			return rmq.ROLLBACK
		},
	}))
}

func listener(name string) *rmq.FuncMessageListener {
	var calls sync.Map
	return &rmq.FuncMessageListener{Consume: func(view *rmq.MessageView) rmq.ConsumerResult {
		m := describe(view)
		say(wire.Answer{Client: name, Messages: []wire.Message{m}})
		count, _ := calls.LoadOrStore(m.ID, new(atomic.Int64))
		failures, _ := strconv.ParseInt(m.Properties[wire.Failures], 10, 64)
		seconds, _ := strconv.Atoi(m.Properties[wire.Sleep])
		if time.Sleep(time.Duration(seconds) * time.Second); count.(*atomic.Int64).Add(1) <= failures {
			return rmq.FAILURE
		}
		return rmq.SUCCESS
	}}
}

func describe(view *rmq.MessageView) wire.Message {
	m := wire.Message{
		Topic: view.GetTopic(), Body: string(view.GetBody()), Keys: view.GetKeys(), Properties: view.GetProperties(),
		ID: view.GetMessageId(), Attempt: int(view.GetDeliveryAttempt()),
	}
	if tag := view.GetTag(); tag != nil {
		m.Tag = *tag
	}
	if group := view.GetMessageGroup(); group != nil {
		m.MessageGroup = *group
	}
	return m
}

func send(ctx context.Context, producer rmq.Producer, r *wire.Request, answer *wire.Answer) (err error) {
	m := &rmq.Message{Topic: r.Topic, Body: []byte(r.Body)}
	m.SetKeys(r.Keys...)
	for name, value := range r.Properties {
		m.AddProperty(name, value)
	}
	if r.Tag != "" {
		m.SetTag(r.Tag)
	}
	if r.MessageGroup != "" {
		m.SetMessageGroup(r.MessageGroup)
	}
	if r.DeliverAt != 0 {
		m.SetDelayTimestamp(time.UnixMilli(r.DeliverAt))
	}
	var receipts []*rmq.SendReceipt
	transaction := producer.BeginTransaction()
	if r.Transaction == "" {
		receipts, err = producer.Send(ctx, m)
	} else {
		receipts, err = producer.SendWithTransaction(ctx, m, transaction)
	}
	if err != nil {
		return err
	}
	switch answer.ID, answer.Handle = receipts[0].MessageID, receipts[0].RecallHandle; r.Transaction {
	case "commit":
		return transaction.Commit()
	case "rollback":
		return transaction.RollBack()
	}
	return nil
}
