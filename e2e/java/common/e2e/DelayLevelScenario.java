package e2e;

import java.util.HashMap;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;

/** Delayed messages are delivered once and never early, also those that fall due during the failover. */
final class DelayLevelScenario extends Scenario {
    /** Some of the levels that the cluster was started with. */
    private static final Map<Integer, Long> DELAY_MS = Map.of(1, 1000L, 2, 2000L, 6, 4000L);

    private final Map<String, Long> due = new HashMap<>();

    @Override
    void run() throws Exception {
        Inbox inbox = listen(consumer(topic));
        sendEachLevel("before");
        inbox.await(due.keySet());
        failover(() -> sendEachLevel("during"));
        sendEachLevel("after");
        inbox.await(due.keySet());

        for (Inbox.Delivery d : inbox.deliveries()) {
            Check.that(d.at() >= due.get(d.body()), d.body() + " came " + (due.get(d.body()) - d.at()) + " ms early");
        }
        checkStoredOnce(due.keySet());
    }

    private void sendEachLevel(String round) throws Exception {
        for (int level : DELAY_MS.keySet()) {
            for (String body : numbered(round + "-level" + level, queues.size())) {
                Message message = message(body);
                message.setDelayTimeLevel(level);
                due.put(body, System.currentTimeMillis() + DELAY_MS.get(level));
                send(message);
            }
        }
    }
}
