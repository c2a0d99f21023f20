// Composeclient is the stock Go client that scripts/compose-test.sh runs, on the host and in a container.
//
//	composeclient NAMESRV_ADDR TOPIC send NAME         sends a batch of messages named NAME
//	composeclient NAMESRV_ADDR TOPIC expect NAME...    consumes until it has every message of those batches
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

const (
	batchMessages = 200
	patience      = 2 * time.Minute
)

func main() {
	run := map[string]func(nameServers []string, topic string, bodies []string) error{"send": send, "expect": expect}
	if len(os.Args) < 5 || run[os.Args[3]] == nil {
		log.Fatal("usage: composeclient NAMESRV_ADDR TOPIC send|expect NAME...")
	}
	rlog.SetLogLevel("fatal")
	var bodies []string
	for _, name := range os.Args[4:] {
		for i := range batchMessages {
			bodies = append(bodies, fmt.Sprintf("%s/%d", name, i))
		}
	}
	if err := run[os.Args[3]](strings.Split(os.Args[1], ";"), os.Args[2], bodies); err != nil {
		log.Fatalf("%v: %v", os.Args[1:], err)
	}
	fmt.Printf("%v: %d messages\n", os.Args[1:], len(bodies))
}

func send(nameServers []string, topic string, bodies []string) error {
	p, err := rocketmq.NewProducer(producer.WithNameServer(nameServers))
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	for _, body := range bodies {
		result, err := p.SendSync(context.Background(), primitive.NewMessage(topic, []byte(body)))
		if err != nil || result.Status != primitive.SendOK {
			return fmt.Errorf("send %s: %v, %v", body, result, err)
		}
	}
	return p.Shutdown()
}

func expect(nameServers []string, topic string, bodies []string) error {
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(nameServers), consumer.WithGroupName("reader-"+rand.Text()),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	if err != nil {
		return err
	}
	delivered := make(chan string)
	err = c.Subscribe(topic, consumer.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, message := range batch {
			delivered <- string(message.Body)
		}
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return err
	}
	if err := c.Start(); err != nil {
		return err
	}
	missing := map[string]bool{}
	for _, body := range bodies {
		missing[body] = true
	}
	for timeout := time.After(patience); len(missing) > 0; {
		select {
		case body := <-delivered:
			delete(missing, body)
		case <-timeout:
			return fmt.Errorf("%d of %d messages did not arrive", len(missing), len(bodies))
		}
	}
	return nil
}
