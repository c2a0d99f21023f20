package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.common.message.MessageExt;

/** After the failover, popped messages return when their time is up, unless they were acknowledged or hidden for longer. */
final class PopReceiptScenario extends Scenario {
    private static final long INVISIBLE_MS = 10_000;
    private static final long HOUR_MS = 3_600_000;

    @Override
    void run() throws Exception {
        var popper = new Popper(topic, queues.get(0).getBrokerName(), false);
        for (String body : numbered("m", 12)) {
            send(producer(), message(body), queues.get(body.hashCode() & 1));
        }
        List<MessageExt> popped = new ArrayList<>();
        List<MessageExt> held = new ArrayList<>(popper.take(2, HOUR_MS));
        long[] poppedAt = new long[1];
        failover(() -> {
            poppedAt[0] = System.currentTimeMillis();
            popped.addAll(popper.take(10, INVISIBLE_MS));
            popper.ack(popped.get(0));
            popper.ackAll(popped.subList(1, 6));
            popper.hide(popped.get(6), HOUR_MS);
        });

        List<MessageExt> returned = popper.take(3, HOUR_MS);
        Check.that(System.currentTimeMillis() >= poppedAt[0] + INVISIBLE_MS, "messages returned early");
        Check.equal(Inbox.bodies(popped.subList(7, 10)), Inbox.bodies(returned), "messages that returned");
        returned.forEach(m -> Check.equal(1, m.getReconsumeTimes(), "reconsume times"));
        popper.ackAll(returned);

        // Receipts from before the failover still count.
        popper.ack(held.get(0));
        popper.hide(held.get(1), 1000);
        popper.hide(popped.get(6), 1000);
        Check.equal(Inbox.bodies(List.of(held.get(1), popped.get(6))), Inbox.bodies(popper.take(2, HOUR_MS)), "messages shown again");
        Check.equal(List.of(), Inbox.bodies(popper.pop(32, HOUR_MS)), "messages left");
    }
}
