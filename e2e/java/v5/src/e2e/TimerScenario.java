package e2e;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;

/** Messages timed to the millisecond are delivered once and never early, unless they are recalled. */
final class TimerScenario extends Scenario {
    /** Long enough to fail over and then recall, on a busy machine. */
    private static final long RECALL_WINDOW_MS = 25_000;

    private final Map<String, Long> due = new HashMap<>();
    private final List<String> handles = new ArrayList<>();

    @Override
    void run() throws Exception {
        Inbox inbox = listen(consumer(topic));
        sendTimed("before");
        inbox.await(due.keySet());

        failover(() -> {
            long time = System.currentTimeMillis() + RECALL_WINDOW_MS;
            sendToRecall("recalled-before", time);
            recall();
            sendToRecall("recalled-after", time);
            for (String body : numbered("behind-the-recalled", queues.size())) {
                sendAt(body, time + 1);
            }
            sendTimed("during");
        });
        recall();
        sendTimed("after");
        inbox.awaitOnly(due.keySet());

        for (Inbox.Delivery d : inbox.deliveries()) {
            Check.that(d.at() >= due.get(d.body()), d.body() + " came " + (due.get(d.body()) - d.at()) + " ms early");
        }
        checkStoredOnce(due.keySet());
    }

    private void sendTimed(String round) throws Exception {
        long delay = 0;
        for (String body : numbered(round + "-at", 2 * queues.size())) {
            sendAt(body, System.currentTimeMillis() + (delay += 333));
        }
        Message seconds = message(round + "-seconds");
        seconds.setDelayTimeSec(2);
        sendDue(seconds, System.currentTimeMillis() + 2000);
        Message millis = message(round + "-millis");
        millis.setDelayTimeMs(1500);
        sendDue(millis, System.currentTimeMillis() + 1500);
    }

    private void sendAt(String body, long time) throws Exception {
        Message message = message(body);
        message.setDeliverTimeMs(time);
        sendDue(message, time);
    }

    private void sendDue(Message message, long time) throws Exception {
        due.put(Inbox.body(message), time);
        send(message);
    }

    private void sendToRecall(String prefix, long time) throws Exception {
        for (String body : numbered(prefix, queues.size())) {
            Message message = message(body);
            message.setDeliverTimeMs(time);
            handles.add(send(message).getRecallHandle());
        }
    }

    private void recall() throws Exception {
        for (String handle : handles) {
            Check.persist(() -> producer().recallMessage(topic, handle));
        }
        handles.clear();
    }
}
