package e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Records what consumers are given. */
final class Inbox {
    record Delivery(String body, MessageExt message, int reconsumeTimes, long at) {}

    private final Collection<Delivery> deliveries = new ConcurrentLinkedQueue<>();

    static String body(Message message) {
        return new String(message.getBody(), UTF_8);
    }

    static List<String> bodies(List<MessageExt> messages) {
        return messages.stream().map(Inbox::body).sorted().toList();
    }

    void add(MessageExt message) {
        deliveries.add(new Delivery(body(message), message, message.getReconsumeTimes(), System.currentTimeMillis()));
    }

    List<Delivery> deliveries() {
        return List.copyOf(deliveries);
    }

    List<Delivery> deliveries(String body) {
        return deliveries.stream().filter(d -> d.body.equals(body)).toList();
    }

    Set<String> bodies() {
        return new TreeSet<>(deliveries.stream().map(Delivery::body).toList());
    }

    /** Waits until each body has arrived. */
    void await(Collection<String> bodies) throws Exception {
        Set<String> missing = new TreeSet<>(bodies);
        Check.eventually(() -> {
            deliveries.forEach(d -> missing.remove(d.body));
            if (!missing.isEmpty()) {
                throw new AssertionError("%d of %d never arrived: %.200s".formatted(missing.size(), bodies.size(), missing));
            }
        });
    }

    /** Polls a consumer until each body has arrived. */
    void poll(DefaultLitePullConsumer consumer, Collection<String> bodies) throws Exception {
        Check.eventually(() -> {
            consumer.poll(100).forEach(this::add);
            Check.that(bodies().containsAll(bodies), "the lite-pull consumer has only " + bodies());
        });
    }

    /** Waits until each body has arrived, and checks that no other has. */
    void awaitOnly(Collection<String> bodies) throws Exception {
        await(bodies);
        Check.equal(new TreeSet<>(bodies), bodies(), "bodies consumed");
    }
}
