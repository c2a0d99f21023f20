package e2e;

import java.util.List;
import org.apache.rocketmq.common.message.MessageRequestMode;

/** A push consumer that the broker assigns to pop gets every message, and again the ones that it fails. */
final class PopConsumerScenario extends Scenario {
    @Override
    void run() throws Exception {
        for (String broker : Cluster.brokers()) {
            Cluster.ADMIN.setMessageRequestMode(broker, topic, topic, MessageRequestMode.POP, 8, Cluster.TIMEOUT_MS);
        }
        var consumer = consumer(topic);
        consumer.setClientRebalance(false);
        Inbox inbox = listen(consumer, m -> !Inbox.body(m).startsWith("flaky") || m.getReconsumeTimes() > 0);

        List<String> before = numbered("before", 5 * queues.size());
        sendAll(before);
        inbox.await(before);
        List<String> flaky = numbered("flaky", queues.size());
        sendAll(flaky); // the client hides these for 10 s
        inbox.await(flaky);
        failover();
        List<String> after = numbered("after", 5 * queues.size());
        sendAll(after);
        inbox.awaitOnly(concat(before, flaky, after));

        for (String body : flaky) {
            Check.eventually(() -> Check.that(
                inbox.deliveries(body).stream().anyMatch(d -> d.reconsumeTimes() > 0), body + " did not come back"));
        }
        for (Inbox.Delivery d : inbox.deliveries()) {
            Check.that(d.message().getProperty("POP_CK") != null, d.body() + " was pulled, not popped");
            Check.equal(topic, d.message().getTopic(), "topic of " + d.body());
        }
    }
}
