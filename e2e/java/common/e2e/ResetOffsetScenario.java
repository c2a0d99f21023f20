package e2e;

import java.util.List;
import org.apache.rocketmq.common.message.MessageExt;

/** The admin API moves a running group and a stopped one to a time, and stopped ones to either end. */
final class ResetOffsetScenario extends Scenario {
    @Override
    void run() throws Exception {
        List<String> early = numbered("early", 2 * queues.size());
        List<String> late = numbered("late", 2 * queues.size());
        sendAll(early);
        long between = Cluster.read(topic).stream().mapToLong(MessageExt::getStoreTimestamp).max().orElseThrow() + 1;
        Check.eventually(() -> Check.that(System.currentTimeMillis() > between, "the clock stands still"));
        sendAll(late);

        Inbox online = listen(consumer(topic + "-online"));
        online.await(concat(early, late));
        for (String group : List.of("-time", "-start")) {
            var consumer = consumer(topic + group);
            listen(consumer).await(concat(early, late));
            consumer.setAwaitTerminationMillisWhenShutdown(Check.PATIENCE_MS);
            consumer.shutdown();
            Check.eventually(() -> Check.equal(0L, Cluster.ADMIN.examineConsumeStats(topic + group, topic).computeTotalDiff(), "lag"));
        }

        failover(() -> {
            reset("-time", between);
            reset("-start", 0);
        });
        reset("-online", between);
        listen(consumer(topic + "-time")).awaitOnly(late);
        var restarted = consumer(topic + "-start");
        listen(restarted).awaitOnly(concat(early, late));
        restarted.shutdown();

        Check.eventually(() -> late.forEach(body -> Check.that(online.deliveries(body).size() > 1, body + " came only once")));
        early.forEach(body -> Check.equal(1, online.deliveries(body).size(), "deliveries of " + body));

        sendAll(numbered("skipped", queues.size()));
        reset("-start", -1);
        List<String> last = numbered("last", queues.size());
        sendAll(last);
        listen(consumer(topic + "-start")).awaitOnly(last);
    }

    private void reset(String group, long time) throws Exception {
        Check.eventually(() -> Cluster.ADMIN.resetOffsetNew(topic + group, topic, time));
    }
}
