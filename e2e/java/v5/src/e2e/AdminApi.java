package e2e;

import static e2e.Cluster.ADMIN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.subscription.CustomizedRetryPolicy;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/**
 * The calls of the admin API that no mqadmin command makes, and the dashboard's way of saving a topic
 * and a group. The cluster gives a transaction one check, and its delay levels are an hour long.
 */
public final class AdminApi {
    public static void main(String[] unused) {
        Check.report("Settings", AdminApi::settings);
        Check.report("Group", AdminApi::group);
        Check.report("Resume", AdminApi::resume);
        Runtime.getRuntime().halt(0);
    }

    private static void settings() throws Exception {
        String broker = Cluster.brokers().get(0);
        var topic = new TopicConfig("saved", 2, 2, 6);
        topic.setOrder(true);
        topic.setAttributes(Map.of("+message.type", "FIFO"));
        ADMIN.createAndUpdateTopicConfig(broker, topic);
        topic.setAttributes(Map.of("message.type", "FIFO"));
        var group = new SubscriptionGroupConfig();
        group.setGroupName("saved");
        group.setConsumeTimeoutMinute(10);
        group.setConsumeMessageOrderly(true);
        group.setNotifyConsumerIdsChangedEnable(false);
        group.setWhichBrokerWhenConsumeSlowly(0);
        ADMIN.createAndUpdateSubscriptionGroupConfig(broker, group);
        Check.equal(group.toString(), ADMIN.examineSubscriptionGroupConfig(broker, "saved").toString(), "the group");

        var whole = ADMIN.getAllTopicConfig(broker, Cluster.TIMEOUT_MS).getTopicConfigTable();
        Check.equal(topic, whole.get("saved"), "the topic");
        for (int size = 1; size < whole.size(); size++) {
            var paging = Cluster.configure(new DefaultMQAdminExt("paging" + size));
            paging.setMaxPageSizeInGetMetadata(size);
            paging.start();
            Check.equal(whole, paging.getAllTopicConfig(broker, Cluster.TIMEOUT_MS).getTopicConfigTable(), "pages of " + size);
        }
    }

    private static void group() throws Exception {
        var queue = Cluster.createTopic("orders").get(0);
        String broker = Cluster.brokers().get(0);
        var group = new SubscriptionGroupConfig();
        group.setGroupName("billing");
        group.getGroupRetryPolicy().setCustomizedRetryPolicy(new CustomizedRetryPolicy(new long[] {300, 900}));
        ADMIN.createAndUpdateSubscriptionGroupConfig(broker, group);
        Check.equal(false, ADMIN.updateAndGetGroupReadForbidden(broker, "billing", "orders", false).getReadable(), "readable");
        Check.equal(Map.of("orders", 4), ADMIN.getAllSubscriptionGroup(broker, Cluster.TIMEOUT_MS).getForbiddenTable().get("billing"), "bars");
        Check.equal(true, ADMIN.updateAndGetGroupReadForbidden(broker, "billing", "orders", true).getReadable(), "readable");

        var consumer = Cluster.configure(new DefaultMQPushConsumer("billing"));
        consumer.setPersistConsumerOffsetInterval(200);
        consumer.subscribe("orders", "paid");
        Inbox inbox = Scenario.listen(consumer, m -> m.getReconsumeTimes() == 2);
        Scenario.producer().send(new Message("orders", "paid", "flaky".getBytes(UTF_8)), queue);
        Check.eventually(() -> Check.equal(3, inbox.deliveries("flaky").size(), "attempts"));
        var attempts = inbox.deliveries("flaky");
        Check.that(attempts.get(1).at() - attempts.get(0).at() >= 300 && attempts.get(2).at() - attempts.get(1).at() >= 900, "a retry came early");

        Check.equal(Set.of("paid"), ADMIN.querySubscription("billing", "orders").getTagsSet(), "tags");
        Check.eventually(() -> Check.equal(Set.of("orders", "%RETRY%billing"), ADMIN.queryTopicsByConsumer("billing").getTopicList(), "topics"));
        long stored = attempts.get(0).message().getStoreTimestamp();
        Check.eventually(() -> {
            var span = ADMIN.queryConsumeTimeSpan("orders", "billing").stream().filter(s -> s.getMessageQueue().equals(queue)).findAny().orElseThrow();
            Check.equal(List.of(stored, stored, 0L), List.of(span.getMaxTimeStamp(), span.getConsumeTimeStamp(), span.getDelayTime()), "times");
        });
    }

    private static void resume() throws Exception {
        Cluster.createTopic("payments");
        var knows = new AtomicBoolean();
        var producer = new TransactionMQProducer("payments");
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
                return LocalTransactionState.UNKNOW;
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return knows.get() ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.UNKNOW;
            }
        });
        Scenario.start(producer).sendMessageInTransaction(new Message("payments", "in doubt".getBytes(UTF_8)), null);
        String givenUp = "TRANS_CHECK_MAX_TIME_TOPIC";
        var message = (MessageClientExt) Check.persist(() -> Cluster.read(givenUp).get(0));
        knows.set(true);
        Check.that(ADMIN.resumeCheckHalfMessage(givenUp, message.getOffsetMsgId()), "it was refused");
        Check.eventually(() -> Check.equal(List.of("in doubt"), Inbox.bodies(Cluster.read("payments")), "committed"));
    }
}
