// Tags sends three tagged messages, and receives the two whose tags it subscribes to.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("fatal")
	nameServers := strings.Split(cmp.Or(os.Getenv("NAMESRV_ADDR"), "127.0.0.1:9876"), ";")

	p, err := rocketmq.NewProducer(producer.WithNameServer(nameServers), producer.WithGroupName("shop"), producer.WithInstanceName("sender"))
	check(err)
	check(p.Start())
	for _, tag := range []string{"created", "paid", "shipped"} {
		// The first send creates the topic.
		_, err := p.SendSync(context.Background(), primitive.NewMessage("orders", []byte("order "+tag)).WithTag(tag))
		check(err)
	}

	received := make(chan string, 100)
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName("accounting"))
	check(err)
	check(c.Subscribe("orders", consumer.MessageSelector{Type: consumer.TAG, Expression: "paid || shipped"},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				received <- string(message.Body)
			}
			return consumer.ConsumeSuccess, nil
		}))
	check(c.Start())
	fmt.Println("received:", <-received)
	fmt.Println("received:", <-received)
	check(c.Shutdown())
	check(p.Shutdown())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
