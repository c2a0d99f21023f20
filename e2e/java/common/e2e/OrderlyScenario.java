package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.common.message.MessageExt;

/** Two orderly consumers share the queues and see each key's steps in order, though they stall on some. */
final class OrderlyScenario extends Scenario {
    private static final int STEPS = 30;
    private final Inbox done = new Inbox();
    private final List<String> sent = new ArrayList<>();

    @Override
    void run() throws Exception {
        startMember();
        sendSteps(0, 5);
        done.await(sent);
        startMember();
        sendSteps(5, 15);
        done.await(sent);
        failover(() -> sendSteps(15, 18));
        sendSteps(18, STEPS);
        done.await(sent);

        List<String> order = done.deliveries().stream().map(Inbox.Delivery::body).distinct().toList();
        for (int key = 0; key < queues.size(); key++) {
            String prefix = "key" + key;
            Check.equal(numbered(prefix, STEPS), order.stream().filter(b -> b.startsWith(prefix)).toList(), "order");
        }
    }

    private void sendSteps(int from, int to) throws Exception {
        for (int key = 0; key < queues.size(); key++) {
            for (String body : numbered("key" + key, STEPS).subList(from, to)) {
                send(producer(), message(body), queues.get(key));
                sent.add(body);
            }
        }
    }

    private void startMember() throws Exception {
        var consumer = consumer(topic);
        consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
            MessageExt message = batch.get(0);
            if (Inbox.body(message).endsWith("6") && message.getReconsumeTimes() == 0) {
                return ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
            }
            done.add(message);
            return ConsumeOrderlyStatus.SUCCESS;
        });
        consumer.start();
    }
}
