// Tracingclient sends and consumes with the stock Go client's tracing on, until it is killed. It is a
// program because that client keeps one tracer, pointed at one cluster, for the life of its process.
//
//	tracingclient TOPIC NAME_SERVER...
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("fatal")
	topic, nameServers := os.Args[1], os.Args[2:]
	trace := &primitive.TraceConfig{GroupName: topic, NamesrvAddrs: nameServers}
	p, badProducer := rocketmq.NewProducer(producer.WithNameServer(nameServers), producer.WithGroupName(topic), producer.WithTrace(trace))
	c, badConsumer := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName(topic), consumer.WithTrace(trace))
	if err := errors.Join(badProducer, badConsumer); err != nil {
		log.Fatal(err)
	}
	accept := func(context.Context, ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return consumer.ConsumeSuccess, nil
	}
	if err := errors.Join(c.Subscribe(topic, consumer.MessageSelector{}, accept), c.Start(), p.Start()); err != nil {
		log.Fatal(err)
	}
	for range time.Tick(200 * time.Millisecond) {
		key := "traced-at-" + time.Now().Format("20060102150405.000")
		if _, err := p.SendSync(context.Background(), primitive.NewMessage(topic, []byte("traced")).WithKeys([]string{key})); err != nil {
			log.Print(err)
		}
	}
}
