package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.Message;

/** The broker applies an SQL92 filter, which the client does not check again, and refuses a malformed one. */
final class SqlFilterScenario extends Scenario {
    private final List<String> matching = new ArrayList<>();

    @Override
    void run() throws Exception {
        checkRefused("amount >");
        var consumer = consumer(topic);
        consumer.subscribe(topic, MessageSelector.bySql("amount BETWEEN 10 AND 19.5 AND region IN ('eu', 'us') AND TAGS IS NULL"));
        Inbox inbox = listen(consumer);
        sendRound("before");
        inbox.await(matching);
        failover();
        sendRound("after");
        inbox.awaitOnly(matching);
    }

    private void sendRound(String round) throws Exception {
        sendToEachQueue(round, "9", "eu");
        sendToEachQueue(round, "15", "asia");
        sendToEachQueue(round, "many", "us");
        matching.addAll(sendToEachQueue(round, "10", "eu"));
        matching.addAll(sendToEachQueue(round, "19", "us"));
    }

    private List<String> sendToEachQueue(String round, String amount, String region) throws Exception {
        List<String> bodies = numbered(String.join("-", round, amount, region), queues.size());
        for (String body : bodies) {
            Message message = message(body);
            message.putUserProperty("amount", amount);
            message.putUserProperty("region", region);
            send(message);
        }
        return bodies;
    }

    private void checkRefused(String sql) throws Exception {
        var consumer = consumer(topic + "-malformed");
        consumer.subscribe(topic, MessageSelector.bySql(sql));
        try {
            listen(consumer);
            throw new AssertionError("a consumer started with the filter " + sql);
        } catch (MQClientException refusal) {
            Check.equal(23, refusal.getResponseCode(), refusal.toString());
        } finally {
            consumer.shutdown();
        }
    }
}
