// Transaction sends two messages in transactions, and receives the one that was committed.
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

type database struct{}

// ExecuteLocalTransaction runs once the broker has stored the message, hidden.
// Do the database's transaction here.
func (database) ExecuteLocalTransaction(message *primitive.Message) primitive.LocalTransactionState {
	return verdict(message.Body)
}

// CheckLocalTransaction runs if the broker never heard the verdict. Look it up in the database here.
func (database) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	return verdict(message.Body)
}

func verdict(body []byte) primitive.LocalTransactionState {
	if strings.HasSuffix(string(body), "accepted") {
		return primitive.CommitMessageState
	}
	return primitive.RollbackMessageState
}

func main() {
	rlog.SetLogLevel("fatal")
	nameServers := strings.Split(cmp.Or(os.Getenv("NAMESRV_ADDR"), "127.0.0.1:9876"), ";")

	p, err := rocketmq.NewTransactionProducer(database{},
		producer.WithNameServer(nameServers), producer.WithGroupName("checkout"), producer.WithInstanceName("sender"))
	check(err)
	check(p.Start())
	for _, body := range []string{"payment declined", "payment accepted"} {
		_, err := p.SendMessageInTransaction(context.Background(), primitive.NewMessage("payments", []byte(body)))
		check(err)
	}

	received := make(chan string, 100)
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName("ledger"))
	check(err)
	check(c.Subscribe("payments", consumer.MessageSelector{},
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
