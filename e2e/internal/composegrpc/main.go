// Composegrpc is the stock gRPC client that scripts/compose-test.sh runs, on the host and in a container.
//
//	composegrpc ENDPOINT TOPIC    sends messages to a new topic, and receives them all
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
)

const messages = 100

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: composegrpc ENDPOINT TOPIC")
	}
	// Or the client logs to a folder of its own.
	if err := errors.Join(os.Setenv(rmq.ENABLE_CONSOLE_APPENDER, "true"), os.Setenv(rmq.CLIENT_LOG_LEVEL, "error")); err != nil {
		log.Fatal(err)
	}
	rmq.ResetLogger()
	time.AfterFunc(2*time.Minute, func() { log.Fatalf("%v: the messages did not arrive", os.Args[1:]) })
	if err := exchange(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("%v: %v", os.Args[1:], err)
	}
	fmt.Printf("%v: %d messages\n", os.Args[1:], messages)
}

func exchange(ctx context.Context, endpoint, topic string) error {
	config := &rmq.Config{Endpoint: endpoint, ConsumerGroup: topic, Credentials: &credentials.SessionCredentials{}}
	producer, err := rmq.NewProducer(config, rmq.WithTopics(topic))
	if err == nil {
		err = producer.Start()
	}
	missing := map[string]bool{}
	for i := 0; i < messages && err == nil; i++ {
		missing[fmt.Sprint(i)] = true
		_, err = producer.Send(ctx, &rmq.Message{Topic: topic, Body: fmt.Append(nil, i)})
	}
	if err != nil {
		return err
	}
	consumer, err := rmq.NewSimpleConsumer(config, rmq.WithSimpleAwaitDuration(time.Second),
		rmq.WithSimpleSubscriptionExpressions(map[string]*rmq.FilterExpression{topic: rmq.SUB_ALL}))
	if err == nil {
		err = consumer.Start()
	}
	for len(missing) > 0 && err == nil {
		var received []*rmq.MessageView
		received, err = consumer.Receive(ctx, 32, time.Minute)
		for _, m := range received {
			delete(missing, string(m.GetBody()))
		}
	}
	return err
}
