package e2e;

import java.util.List;
import java.util.TreeSet;
import org.apache.rocketmq.common.message.MessageExt;

/** A message that a consumer fails comes back after a pause, and goes to the dead-letter topic at the limit. */
final class RetryScenario extends Scenario {
    private static final long BACK_OFF_MS = 2000;

    @Override
    void run() throws Exception {
        var consumer = consumer(topic);
        consumer.setMaxReconsumeTimes(2);
        Inbox inbox = listen(consumer, m -> Inbox.body(m).startsWith("flaky") && m.getReconsumeTimes() > 0);

        List<String> flaky = numbered("flaky", queues.size());
        List<String> doomed = numbered("doomed", queues.size());
        sendAll(concat(flaky, doomed));
        awaitDeadLetters(doomed);
        for (String body : flaky) {
            checkAttempts(inbox, body, List.of(0, 1));
        }
        for (String body : doomed) {
            checkAttempts(inbox, body, List.of(0, 1, 2));
        }

        List<String> waiting = numbered("doomed-waiting", queues.size());
        failover(() -> {
            sendAll(waiting);
            inbox.await(waiting);
        });
        List<String> later = numbered("doomed-later", queues.size());
        sendAll(later);
        awaitDeadLetters(concat(doomed, waiting, later));
    }

    private void checkAttempts(Inbox inbox, String body, List<Integer> expected) throws Exception {
        Check.eventually(() -> Check.equal(expected,
            inbox.deliveries(body).stream().map(Inbox.Delivery::reconsumeTimes).distinct().toList(), "attempts at " + body));
        Inbox.Delivery first = inbox.deliveries(body).get(0);
        for (Inbox.Delivery attempt : inbox.deliveries(body)) {
            Check.equal(topic, attempt.message().getTopic(), "topic of a retry");
            Check.that(attempt.at() >= first.at() + BACK_OFF_MS * attempt.reconsumeTimes(), body + " was retried early");
        }
    }

    private void awaitDeadLetters(List<String> bodies) throws Exception {
        Check.eventually(() -> {
            List<MessageExt> dead = Cluster.read("%DLQ%" + topic);
            Check.equal(new TreeSet<>(bodies), new TreeSet<>(Inbox.bodies(dead)), "dead letters");
            dead.forEach(m -> Check.equal(topic, m.getProperty("RETRY_TOPIC"), "origin of a dead letter"));
        });
    }
}
