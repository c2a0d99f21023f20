package e2e;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Ten thousand tagged messages reach push, lite-pull and broadcasting consumers, with sends in flight at the failover. */
final class TaggedLoadScenario extends Scenario {
    private final List<String> all = new ArrayList<>();
    private final Map<String, SendResult> acknowledged = new ConcurrentHashMap<>();
    private final ExecutorService senders = Executors.newFixedThreadPool(16);
    private DefaultMQProducer producer;

    @Override
    void run() throws Exception {
        for (int i = 0; i < 10_000; i++) {
            all.add(List.of("created", "paid", "shipped").get(i % 3) + "-" + i);
        }
        var push = consumer(topic + "-push");
        push.subscribe(topic, "created || paid");
        Inbox pushed = listen(push);
        Inbox polled = poll("shipped");
        List<Inbox> broadcast = List.of(broadcast("paid"), broadcast("paid"));

        producer = start(new DefaultMQProducer(topic));
        producer.setSendMsgTimeout(3000); // the default
        finish(startSending(0, 4500));
        List<Future<?>> inFlight = new ArrayList<>();
        failover(() -> {
            inFlight.addAll(startSending(4500, 9000));
            inFlight.get(100).get();
        });
        finish(inFlight);
        finish(startSending(9000, 10_000));

        pushed.awaitOnly(concat(tagged("created"), tagged("paid")));
        polled.awaitOnly(tagged("shipped"));
        for (Inbox member : broadcast) {
            member.awaitOnly(tagged("paid"));
        }
        checkPositions();
    }

    private List<String> tagged(String tag) {
        return all.stream().filter(body -> body.startsWith(tag)).toList();
    }

    private List<Future<?>> startSending(int from, int to) {
        List<Future<?>> sends = new ArrayList<>();
        for (String body : all.subList(from, to)) {
            Message message = message(body);
            message.setTags(body.substring(0, body.indexOf('-')));
            sends.add(senders.submit(() -> acknowledged.put(body, Check.persist(() -> producer.send(message)))));
        }
        return sends;
    }

    private static void finish(List<Future<?>> sends) throws Exception {
        for (Future<?> send : sends) {
            send.get();
        }
    }

    private Inbox broadcast(String tag) throws Exception {
        var consumer = consumer(topic + "-broadcast");
        Version.broadcast(consumer);
        consumer.subscribe(topic, tag);
        return listen(consumer);
    }

    private Inbox poll(String tag) throws Exception {
        var consumer = Cluster.configure(new DefaultLitePullConsumer(topic + "-lite"));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, tag);
        consumer.start();
        var inbox = new Inbox();
        new Thread(() -> {
            while (consumer.isRunning()) {
                consumer.poll().forEach(inbox::add);
            }
        }).start();
        return inbox;
    }

    private void checkPositions() throws Exception {
        Map<MessageQueue, List<MessageExt>> stored = new HashMap<>();
        for (MessageQueue queue : queues) {
            stored.put(queue, Cluster.read(queue));
        }
        for (String body : all) {
            SendResult ack = acknowledged.get(body);
            Check.equal(SendStatus.SEND_OK, ack.getSendStatus(), "send status");
            MessageExt found = stored.get(ack.getMessageQueue()).get((int) ack.getQueueOffset());
            Check.equal(body, Inbox.body(found), "message at its acknowledged offset");
            Check.equal(ack.getMsgId(), found.getMsgId(), "message id");
        }
    }
}
