package e2e;

import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByConfig;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.header.QueryConsumerOffsetRequestHeader;

/** Groups that are assigned old queues late get all that was sent since they first subscribed. */
@SuppressWarnings("deprecation") // no public call can send setZeroIfNotFound
final class FirstSubscriptionScenario extends Scenario {
    @Override
    void run() throws Exception {
        sendAll(numbered("expired", queues.size())); // so that no queue is young
        setRetention("+retention", "1s");
        for (MessageQueue queue : queues) {
            Check.eventually(() -> Check.that(Cluster.ADMIN.minOffset(queue) > 0, "nothing has expired in " + queue));
        }
        setRetention("-retention", "");
        List<String> before = numbered("before", queues.size());
        sendAll(before);

        var none = new AllocateMessageQueueByConfig();
        none.setMessageQueueList(List.of());
        var idle = consumer(topic + "-push");
        idle.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
        idle.setAllocateMessageQueueStrategy(none);
        listen(idle);
        for (String group : List.of("-last", "-first")) {
            var lite = lite(group);
            lite.setAllocateMessageQueueStrategy(none);
            lite.start();
            awaitMember(group);
            lite.shutdown();
        }
        awaitMember("-push");
        long start = Cluster.ADMIN.maxOffset(queues.get(0));
        List<String> after = numbered("after", queues.size());
        sendAll(after);

        var client = idle.getDefaultMQPushConsumerImpl().getmQClientFactory();
        var query = new QueryConsumerOffsetRequestHeader();
        query.setConsumerGroup(topic + "-push");
        query.setTopic(topic);
        query.setQueueId(queues.get(0).getQueueId());
        query.setSetZeroIfNotFound(false);
        String broker = client.findBrokerAddressInPublish(queues.get(0).getBrokerName());
        Check.equal(start, client.getMQClientAPIImpl().queryConsumerOffset(broker, query, Cluster.TIMEOUT_MS), "offset");
        idle.shutdown();

        failover();
        var push = consumer(topic + "-push");
        push.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
        listen(push).awaitOnly(after);
        pollOnly(lite("-last"), after);
        var first = lite("-first");
        first.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        pollOnly(first, concat(before, after));
    }

    private void setRetention(String attribute, String value) throws Exception {
        var config = new TopicConfig(topic, 2, 2, 6);
        config.setAttributes(Map.of(attribute, value));
        for (String broker : Cluster.brokers()) {
            Check.eventually(() -> Cluster.ADMIN.createAndUpdateTopicConfig(broker, config));
        }
    }

    private void awaitMember(String group) throws Exception {
        Check.eventually(() -> Cluster.ADMIN.examineConsumerConnectionInfo(topic + group, Cluster.brokers().get(0)));
    }

    private DefaultLitePullConsumer lite(String group) throws Exception {
        var consumer = Cluster.configure(new DefaultLitePullConsumer(topic + group));
        consumer.setHeartbeatBrokerInterval(1000);
        consumer.subscribe(topic, "*");
        return consumer;
    }

    private static void pollOnly(DefaultLitePullConsumer consumer, List<String> bodies) throws Exception {
        var inbox = new Inbox();
        consumer.start();
        inbox.poll(consumer, bodies);
        inbox.awaitOnly(bodies);
    }
}
