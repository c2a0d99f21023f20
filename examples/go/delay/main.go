// Delay sends a message that the broker holds back for a second, and receives it.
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
	reminder := primitive.NewMessage("reminders", []byte("ask for a review"))
	reminder.WithDelayTimeLevel(1) // the levels are 1s 5s 10s 30s 1m and so on, up to 2h
	_, err = p.SendSync(context.Background(), reminder)
	check(err)

	received := make(chan string, 100)
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName("mailer"))
	check(err)
	check(c.Subscribe("reminders", consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				received <- string(message.Body)
			}
			return consumer.ConsumeSuccess, nil
		}))
	check(c.Start())
	fmt.Println("received:", <-received)
	check(c.Shutdown())
	check(p.Shutdown())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
