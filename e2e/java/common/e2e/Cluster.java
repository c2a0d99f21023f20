package e2e;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import org.apache.rocketmq.tools.command.CommandUtil;

/** The cluster under test, as the stock admin API and pull consumer see it. */
@SuppressWarnings("deprecation") // no other consumer reads a queue at a given offset
final class Cluster {
    static final int TIMEOUT_MS = 30_000;
    private static final AtomicInteger INSTANCES = new AtomicInteger();
    static final DefaultMQAdminExt ADMIN = configure(new DefaultMQAdminExt(TIMEOUT_MS));
    private static final DefaultMQPullConsumer READER = configure(new DefaultMQPullConsumer("reader"));

    static {
        try {
            ADMIN.start();
            READER.start();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    /** Gives a client connections of its own, and routes that are a second old instead of 30. */
    static <C extends ClientConfig> C configure(C client) {
        client.setNamesrvAddr(System.getProperty("rocketmq.namesrv.addr"));
        client.setInstanceName("e2e-" + INSTANCES.incrementAndGet());
        client.setPollNameServerInterval(1000);
        client.setMqClientApiTimeout(TIMEOUT_MS);
        return client;
    }

    /** Returns the address of each broker name. */
    static List<String> brokers() throws Exception {
        return List.copyOf(CommandUtil.fetchMasterAddrByClusterName(ADMIN, "DefaultCluster"));
    }

    /** Creates a topic with two queues under each broker name, and returns them all. */
    static List<MessageQueue> createTopic(String topic) throws Exception {
        List<String> brokers = brokers();
        for (String broker : brokers) {
            Check.eventually(() -> ADMIN.createAndUpdateTopicConfig(broker, new TopicConfig(topic, 2, 2, 6)));
        }
        Check.eventually(() -> Check.equal(2 * brokers.size(), queues(topic).size(), "queues of " + topic));
        return queues(topic);
    }

    static List<MessageQueue> queues(String topic) throws Exception {
        return READER.fetchSubscribeMessageQueues(topic).stream().sorted().toList();
    }

    /** Returns all that a topic holds. */
    static List<MessageExt> read(String topic) throws Exception {
        List<MessageExt> all = new ArrayList<>();
        for (MessageQueue queue : Check.persist(() -> queues(topic))) {
            all.addAll(read(queue));
        }
        return all;
    }

    /** Returns all that a queue holds, and checks that its offsets have no gap. */
    static List<MessageExt> read(MessageQueue queue) throws Exception {
        List<MessageExt> all = new ArrayList<>();
        long end = Check.persist(() -> READER.maxOffset(queue));
        while (all.size() < end) {
            var result = Check.persist(() -> READER.pullBlockIfNotFound(queue, "*", all.size(), 32));
            Check.that(result.getMsgFoundList() != null, queue + " at " + all.size() + " of " + end + ": " + result);
            for (MessageExt message : result.getMsgFoundList()) {
                Check.equal((long) all.size(), message.getQueueOffset(), "offset in " + queue);
                all.add(message);
            }
        }
        return all;
    }
}
