package e2e;

import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.common.message.MessageQueue;

/** Running consumers read all of a topic that was deleted and created again, and may still seek in it. */
final class RecreatedTopicScenario extends Scenario {
    @Override
    void run() throws Exception {
        List<String> old = numbered("old", 2 * queues.size());
        sendAll(old);
        var push = consumer(topic + "-push");
        Inbox pushed = listen(push);
        Inbox polled = new Inbox();
        var lite = Cluster.configure(new DefaultLitePullConsumer(topic + "-lite"));
        lite.assign(queues);
        lite.start();
        pushed.await(old);
        polled.poll(lite, old);

        push.suspend();
        lite.pause(queues);
        Check.eventually(() -> Cluster.ADMIN.deleteTopicInBroker(Set.copyOf(Cluster.brokers()), topic));
        Cluster.createTopic(topic);
        List<String> fresh = numbered("new", 5 * queues.size()); // so that the old offsets lie within the queues
        sendAll(fresh);
        seekAsAnotherMember();
        failover();
        lite.resume(queues);
        polled.poll(lite, fresh);
        Check.eventually(() -> {
            push.resume(); // which also spares a 4.9 client the wait for its next rebalance
            Check.that(pushed.bodies().containsAll(fresh), "the push consumer has only " + pushed.bodies());
        });
    }

    /** A position that was sought in the new topic stands, although the group is doubted. */
    @SuppressWarnings("deprecation") // a lite-pull consumer would also read from the start
    private void seekAsAnotherMember() throws Exception {
        var seeker = Cluster.configure(new DefaultMQPullConsumer(topic + "-lite"));
        seeker.start();
        MessageQueue queue = queues.get(0);
        long sought = seeker.minOffset(queue) + 4;
        Check.equal(sought, seeker.pull(queue, "*", sought, 1).getMsgFoundList().get(0).getQueueOffset(), "offset after a seek");
        seeker.shutdown();
    }
}
