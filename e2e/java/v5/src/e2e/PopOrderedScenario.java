package e2e;

import java.util.List;
import org.apache.rocketmq.common.message.MessageExt;

/** An ordered pop blocks its queue until it is acknowledged or its time is up, also across the failover. */
final class PopOrderedScenario extends Scenario {
    private static final long HOUR_MS = 3_600_000;

    @Override
    void run() throws Exception {
        var popper = new Popper(topic, queues.get(0).getBrokerName(), true);
        List<String> steps = numbered("step", 6);
        for (String body : steps) {
            send(producer(), message(body), queues.get(0));
        }
        List<MessageExt> first = popper.take(2, HOUR_MS);
        Check.equal(steps.subList(0, 2), inOrder(first), "first pop");
        popper.ack(first.get(0));
        failover();

        Check.equal(List.of(), inOrder(Check.persist(() -> popper.pop(32, HOUR_MS))), "pop of a blocked queue");
        popper.ack(first.get(1));
        Check.equal(steps.subList(2, 4), inOrder(popper.take(2, 1000)), "second pop");
        List<MessageExt> again = popper.take(2, HOUR_MS);
        Check.equal(steps.subList(2, 4), inOrder(again), "pop after the time was up");
        Check.equal(1, again.get(0).getReconsumeTimes(), "reconsume times");
        popper.ack(again.get(0));
        popper.ack(again.get(1));
        Check.equal(steps.subList(4, 6), inOrder(popper.take(2, HOUR_MS)), "last pop");
    }

    private static List<String> inOrder(List<MessageExt> messages) {
        return messages.stream().map(Inbox::body).toList();
    }
}
