import java.io.PrintStream;
import java.util.Arrays;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/**
 * Synchronous senders and a push consumer, with the stock client's defaults. It prints the rate at which
 * the consumer got messages and the time that sends took, and fails unless every acknowledged message arrives.
 *
 * <p>Arguments: name server, topic, senders, bytes, milliseconds of warm-up, milliseconds to measure.
 */
public final class Load {
    private static final PrintStream RESULT = System.out;

    private final Set<String> acknowledged = ConcurrentHashMap.newKeySet();
    private final Set<String> received = ConcurrentHashMap.newKeySet();
    private final ConcurrentLinkedQueue<Long> sendNanos = new ConcurrentLinkedQueue<>();
    private final AtomicReference<Exception> failure = new AtomicReference<>();
    private volatile boolean measuring;
    private volatile boolean over;

    private Load() {}

    public static void main(String[] args) {
        System.setOut(System.err); // the client prints too
        try {
            new Load().run(args[0], args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]), Long.parseLong(args[4]), Long.parseLong(args[5]));
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private void run(String nameServer, String topic, int senders, int bytes, long warmUp, long duration) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(topic);
        consumer.setNamesrvAddr(nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            messages.forEach(message -> received.add(message.getMsgId()));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        DefaultMQProducer producer = new DefaultMQProducer(topic);
        producer.setNamesrvAddr(nameServer);
        producer.start();

        byte[] body = new byte[bytes];
        ThreadLocalRandom.current().nextBytes(body);
        Thread[] threads = new Thread[senders];
        for (int i = 0; i < senders; i++) {
            threads[i] = new Thread(() -> send(producer, topic, body));
            threads[i].start();
        }
        Thread.sleep(warmUp);
        long opened = System.nanoTime();
        int sentBefore = acknowledged.size();
        int receivedBefore = received.size();
        measuring = true;
        Thread.sleep(duration);
        // The lower of the two, since a consumer may be catching up or falling behind.
        double rate = Math.min(acknowledged.size() - sentBefore, received.size() - receivedBefore) * 1e9 / (System.nanoTime() - opened);
        over = true;
        for (Thread thread : threads) {
            thread.join();
        }
        if (failure.get() != null) {
            throw failure.get();
        }
        awaitTheRest();
        long[] times = sendNanos.stream().mapToLong(Long::longValue).toArray();
        Arrays.sort(times);
        RESULT.printf(Locale.ROOT, "{\"messagesPerSecond\": %f, \"acknowledged\": %d, \"latencyMs\": {\"p50\": %f, \"p99\": %f}}%n",
            rate, acknowledged.size(), times[times.length / 2] / 1e6, times[(int) (times.length * 0.99)] / 1e6);
        RESULT.flush();
    }

    private void send(DefaultMQProducer producer, String topic, byte[] body) {
        try {
            while (!over) {
                long began = System.nanoTime();
                SendResult result = producer.send(new Message(topic, body));
                if (result.getSendStatus() != SendStatus.SEND_OK) {
                    throw new IllegalStateException("a send ended with " + result.getSendStatus());
                }
                acknowledged.add(result.getMsgId());
                if (measuring) {
                    sendNanos.add(System.nanoTime() - began);
                }
            }
        } catch (Exception e) {
            failure.set(e);
        }
    }

    private void awaitTheRest() throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(1);
        while (!received.containsAll(acknowledged)) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("the consumer got " + received.size() + " of " + acknowledged.size() + " messages");
            }
            Thread.sleep(100);
        }
    }
}
