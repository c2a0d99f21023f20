package e2e;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.common.message.MessageQueue;

/** A new consumer resumes at exactly the offsets that were committed just before the failover. */
@SuppressWarnings("deprecation") // no other consumer can wait for the answer to a commit
final class CommittedOffsetScenario extends Scenario {
    @Override
    void run() throws Exception {
        List<String> bodies = numbered("m", 5 * queues.size());
        sendAll(bodies);
        var committer = Cluster.configure(new DefaultMQPullConsumer(topic));
        committer.start();
        failover(() -> {
            for (MessageQueue queue : queues) {
                Check.eventually(() -> committer.getOffsetStore().updateConsumeOffsetToBroker(queue, 3, false));
            }
            committer.shutdown();
        });
        listen(consumer(topic)).awaitOnly(bodies.subList(3 * queues.size(), bodies.size()));
    }
}
