package e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.exception.RemotingConnectException;

/** One use of the client. A subclass named XScenario, in a file of its own, is found and run as X. */
abstract class Scenario {
    /** A topic of this scenario's own, whose name also serves for its groups. */
    final String topic = getClass().getSimpleName();

    /** The topic's queues, two under each broker name. */
    List<MessageQueue> queues;

    private static DefaultMQProducer sharedProducer;
    private final AtomicInteger turn = new AtomicInteger();
    private final Set<String> perhapsSentTwice = ConcurrentHashMap.newKeySet();
    private Phaser middle;

    /** Does the work, calling failover once on the way. */
    abstract void run() throws Exception;

    final void runWith(Phaser middle) throws Exception {
        this.middle = middle;
        queues = Cluster.createTopic(topic);
        run();
        Check.equal(2, middle.getPhase(), "phases passed, two for each call of failover");
    }

    /**
     * Waits for all scenarios, runs a quick last step, and returns when the leader has been killed and
     * replaced, unless the run is a calm one. Routes may still name the dead node.
     */
    final void failover(Check.Step justBefore) throws Exception {
        middle.arriveAndAwaitAdvance();
        justBefore.run();
        middle.arriveAndAwaitAdvance();
    }

    final void failover() throws Exception {
        failover(() -> {});
    }

    static List<String> numbered(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(i -> "%s-%04d".formatted(prefix, i)).toList();
    }

    @SafeVarargs
    static List<String> concat(List<String>... lists) {
        List<String> all = new ArrayList<>();
        for (List<String> list : lists) {
            all.addAll(list);
        }
        return all;
    }

    final Message message(String body) {
        return new Message(topic, body.getBytes(UTF_8));
    }

    /** Returns each of the topic's queues in turn. */
    final MessageQueue nextQueue() {
        return queues.get(turn.getAndIncrement() % queues.size());
    }

    static <P extends DefaultMQProducer> P start(P producer) throws Exception {
        Cluster.configure(producer).setSendMsgTimeout(Cluster.TIMEOUT_MS);
        producer.setHeartbeatBrokerInterval(2000); // or check-backs and replies wait 30 s for the first
        producer.start();
        return producer;
    }

    static synchronized DefaultMQProducer producer() throws Exception {
        if (sharedProducer == null) {
            sharedProducer = start(new DefaultMQProducer("producers"));
        }
        return sharedProducer;
    }

    /** Repeats a send until it is acknowledged, noting any failed attempt that may have been stored. */
    final SendResult deliver(Message message, Callable<SendResult> attempt) throws Exception {
        SendResult result = Check.persist(() -> {
            try {
                return attempt.call();
            } catch (Exception e) {
                if (ExceptionUtils.indexOfType(e, RemotingConnectException.class) < 0) {
                    perhapsSentTwice.add(Inbox.body(message));
                }
                throw e;
            }
        });
        Check.equal(SendStatus.SEND_OK, result.getSendStatus(), "send status");
        return result;
    }

    final SendResult send(DefaultMQProducer producer, Message message, MessageQueue queue) throws Exception {
        // A copy, since a producer writes its namespace into the queue that it is given.
        return deliver(message, () -> producer.send(message, new MessageQueue(topic, queue.getBrokerName(), queue.getQueueId())));
    }

    final SendResult send(Message message) throws Exception {
        return send(producer(), message, nextQueue());
    }

    final void sendAll(List<String> bodies) throws Exception {
        for (String body : bodies) {
            send(message(body));
        }
    }

    /** Checks that the topic holds just these bodies, once each unless a send's outcome was unknown. */
    final void checkStoredOnce(Collection<String> bodies) throws Exception {
        List<String> stored = new ArrayList<>();
        for (String body : Inbox.bodies(Cluster.read(topic))) {
            if (!perhapsSentTwice.contains(body) || !stored.contains(body)) {
                stored.add(body);
            }
        }
        Check.equal(bodies.stream().sorted().toList(), stored, "bodies stored");
    }

    /** Prepares a consumer of the whole topic, from its start. */
    final DefaultMQPushConsumer prepare(DefaultMQPushConsumer consumer) throws Exception {
        Cluster.configure(consumer).setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(2);
        consumer.subscribe(topic, "*");
        return consumer;
    }

    final DefaultMQPushConsumer consumer(String group) throws Exception {
        return prepare(new DefaultMQPushConsumer(group));
    }

    static Inbox listen(DefaultMQPushConsumer consumer) throws Exception {
        return listen(consumer, message -> true);
    }

    /** Starts a consumer that asks for a retry of what it does not accept. */
    static Inbox listen(DefaultMQPushConsumer consumer, Predicate<MessageExt> accepts) throws Exception {
        var inbox = new Inbox();
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
            inbox.add(batch.get(0)); // the default batch size is 1
            return accepts.test(batch.get(0)) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
        });
        consumer.start();
        return inbox;
    }
}
