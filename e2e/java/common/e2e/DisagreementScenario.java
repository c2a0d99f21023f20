package e2e;

import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.Message;

/** Members with different tags lose nothing, and the one that stays is not left with the other's filter. */
final class DisagreementScenario extends Scenario {
    @Override
    void run() throws Exception {
        var stays = member("a");
        var leaves = member("b");
        Inbox as = listen(stays);
        Inbox bs = listen(leaves);
        List<String> wanted = concat(sendToEachQueue("first", "a"), sendToEachQueue("first", "b"));
        sendToEachQueue("first", "c");
        Check.eventually(() -> {
            Set<String> kept = new TreeSet<>(as.bodies());
            kept.addAll(bs.bodies());
            kept.addAll(Inbox.bodies(Cluster.read("%DLQ%" + topic)));
            Check.equal(new TreeSet<>(wanted), kept, "bodies delivered or dead");
        });
        leaves.shutdown();
        failover();
        as.await(sendToEachQueue("second", "a"));
    }

    private DefaultMQPushConsumer member(String tag) throws Exception {
        var consumer = consumer(topic);
        consumer.subscribe(topic, tag);
        consumer.setHeartbeatBrokerInterval(2000); // a new connection's pulls wait for one
        return consumer;
    }

    private List<String> sendToEachQueue(String round, String tag) throws Exception {
        List<String> bodies = numbered(round + "-" + tag, queues.size());
        for (String body : bodies) {
            Message message = message(body);
            message.setTags(tag);
            send(message);
        }
        return bodies;
    }
}
