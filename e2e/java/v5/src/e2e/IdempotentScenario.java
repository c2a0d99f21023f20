package e2e;

import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;

/** In a topic that opts in, a message that is sent again gets its first answer, also after the failover. */
final class IdempotentScenario extends Scenario {
    @Override
    void run() throws Exception {
        var config = new TopicConfig(topic, 2, 2, 6);
        config.setAttributes(Map.of("+dedup.window", "10m"));
        for (String broker : Cluster.brokers()) {
            Check.eventually(() -> Cluster.ADMIN.createAndUpdateTopicConfig(broker, config));
        }
        Message once = message("once");
        SendResult first = send(producer(), once, queues.get(0));
        failover();
        Check.equal(first.getQueueOffset(), send(producer(), once, queues.get(0)).getQueueOffset(), "offset in the second answer");
        Check.equal(List.of("once"), Cluster.read(topic).stream().map(Inbox::body).toList(), "stored");
    }
}
