package e2e;

import java.util.HashMap;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

/** A consumed message that is sent on, with all its properties, does what its new sender asks and no more. */
final class ForwardScenario extends Scenario implements TransactionListener {
    private static final List<String> PASTS = List.of("committed", "level", "retried", "timer");
    private static final long NEW_DELAY_MS = 3000;

    @Override
    void run() throws Exception {
        DefaultMQPushConsumer consumer = consumer(topic);
        Inbox inbox = listen(consumer, m -> !Inbox.body(m).equals("retried") || m.getReconsumeTimes() > 0);
        sendEachPast();
        inbox.await(PASTS);
        Check.eventually(() -> Check.that(inbox.deliveries("retried").size() > 1, "no retry came"));
        MessageExt committed = inbox.deliveries("committed").get(0).message();
        Check.equal(committed.getMsgId(), committed.getTransactionId(), "transaction id");
        checkPriorityIsRefused();
        failover();

        long earliest = System.currentTimeMillis() + NEW_DELAY_MS;
        for (String past : PASTS) {
            List<Inbox.Delivery> seen = inbox.deliveries(past);
            Message again = message(past + "-again");
            MessageAccessor.setProperties(again, new HashMap<>(seen.get(seen.size() - 1).message().getProperties()));
            again.setDelayTimeMs(NEW_DELAY_MS);
            send(again);
        }
        for (String past : PASTS) {
            inbox.await(List.of(past + "-again"));
            MessageExt again = inbox.deliveries(past + "-again").get(0).message();
            Check.that(again.getStoreTimestamp() >= earliest, past + " came " + (earliest - again.getStoreTimestamp()) + " ms early");
            Check.that(again.getTransactionId() == null, past + " became a transaction");
        }
    }

    private void sendEachPast() throws Exception {
        Message level = message("level");
        level.setDelayTimeLevel(1);
        Message timer = message("timer");
        timer.setDelayTimeSec(1);
        for (Message message : List.of(level, timer, message("retried"))) {
            send(message);
        }
        var transactional = new TransactionMQProducer(topic);
        transactional.setTransactionListener(this);
        start(transactional);
        Message committed = message("committed");
        deliver(committed, () -> transactional.sendMessageInTransaction(committed, null));
    }

    private void checkPriorityIsRefused() throws Exception {
        Message urgent = message("urgent");
        urgent.setPriority(1);
        Check.eventually(() -> {
            try {
                producer().send(urgent, nextQueue());
                throw new AssertionError("a priority was accepted");
            } catch (MQBrokerException e) {
                Check.that(e.getErrorMessage().contains("priority"), e.getErrorMessage());
            }
        });
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }
}
