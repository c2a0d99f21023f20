package e2e;

import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.COMMIT;
import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.ROLLBACK;
import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.UNKNOWN;

import e2e.Shop.Order;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.context.event.EventListener;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Component;

/** Makes each kind of call, and checks what the listeners got. */
@Component
record Calls(RocketMQTemplate template, Shop.Orders orders, Shop.Steps steps, Shop.Reminders reminders, Shop.Payments payments) {
    private static final int TIMEOUT_MS = 30_000;

    @EventListener(ApplicationReadyEvent.class)
    void run() {
        Check.report("Template", this::plain);
        Check.report("Orderly", this::orderly);
        Check.report("Delayed", this::delayed);
        Check.report("Transactional", this::transactional);
        Check.report("RequestReply", this::requestReply);
        Runtime.getRuntime().halt(0);
    }

    private void plain() throws Exception {
        template.convertAndSend("orders:created", new Order(0, "not for this listener"));
        template.convertAndSend("orders:paid", new Order(1, "tea"));
        template.syncSend("orders:paid", List.of(message(new Order(2, "cup")), message(new Order(3, "pot"))));
        template.sendOneWay("orders:paid", new Order(4, "茶"));
        var expected = Set.of(new Order(1, "tea"), new Order(2, "cup"), new Order(3, "pot"), new Order(4, "茶"));
        Check.eventually(() -> Check.equal(expected, Set.copyOf(orders.received), "orders"));
    }

    private void orderly() throws Exception {
        List<String> sent = IntStream.range(0, 50).mapToObj(i -> "step " + i).toList();
        sent.forEach(step -> template.syncSendOrderly("steps", step, "one key"));
        Check.eventually(() -> Check.equal(sent, steps.received, "steps"));
    }

    private void delayed() throws Exception {
        long start = System.currentTimeMillis();
        template.syncSend("reminders", message("by level"), TIMEOUT_MS, 2);
        template.syncSendDelayTimeSeconds("reminders", "by time", 2);
        Check.eventually(() -> Check.equal(Set.of("by level", "by time"), reminders.times.keySet(), "reminders"));
        reminders.times.forEach((reminder, time) -> Check.that(time >= start + 2000, reminder + " came early"));
    }

    private void transactional() throws Exception {
        template.sendMessageInTransaction("payments", message("declined"), ROLLBACK);
        template.sendMessageInTransaction("payments", message("accepted"), COMMIT);
        template.sendMessageInTransaction("payments", message("checked"), UNKNOWN);
        Check.eventually(() -> Check.equal(Set.of("accepted", "checked"), Set.copyOf(payments.received), "payments"));
    }

    private void requestReply() {
        String quote = template.sendAndReceive("quotes", new Order(5, "kettle"), String.class, TIMEOUT_MS);
        Check.equal("quote for kettle", quote, "reply");
    }

    private static <T> Message<T> message(T payload) {
        return MessageBuilder.withPayload(payload).build();
    }
}
