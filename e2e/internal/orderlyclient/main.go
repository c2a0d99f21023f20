// Orderlyclient consumes a topic in order with the stock Go client and prints each body, until it is
// killed. It is a program because, within a process, clients with one id are one client.
//
//	orderlyclient TOPIC INSTANCE NAME_SERVER...
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("fatal")
	topic, instance, nameServers := os.Args[1], os.Args[2], os.Args[3:]
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName(topic), consumer.WithInstance(instance),
		consumer.WithConsumerOrder(true))
	if err != nil {
		log.Fatal(err)
	}
	accept := func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		fmt.Println(string(batch[0].Body))
		return consumer.ConsumeSuccess, nil
	}
	if err := errors.Join(c.Subscribe(topic, consumer.MessageSelector{}, accept), c.Start()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("started") // it has asked for its locks
	select {}
}
