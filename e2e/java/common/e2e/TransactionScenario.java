package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Only committed transactions are delivered, once each, whether the verdict came at once or from a check-back. */
final class TransactionScenario extends Scenario implements TransactionListener {
    private final Inbox checked = new Inbox();
    private final List<String> committed = new ArrayList<>();
    private final List<String> undecided = new ArrayList<>();
    private TransactionMQProducer producer;

    @Override
    void run() throws Exception {
        Inbox inbox = listen(consumer(topic));
        producer = new TransactionMQProducer(topic);
        producer.setTransactionListener(this);
        producer.setRetryTimesWhenSendFailed(0); // every repeat is then one that deliver knows of
        start(producer);

        sendEachKind("before");
        inbox.await(committed);
        failover(() -> sendEachKind("during"));
        sendEachKind("after");
        checked.await(undecided);
        inbox.awaitOnly(committed);
        checkStoredOnce(committed);
    }

    private void sendEachKind(String round) throws Exception {
        for (String kind : List.of("rollback-late", "rollback-now", "commit-late", "commit-now")) {
            for (String body : numbered(kind + "-" + round, queues.size())) {
                deliver(message(body), () -> producer.sendMessageInTransaction(message(body), null));
                if (kind.startsWith("commit")) {
                    committed.add(body);
                }
                if (kind.endsWith("late")) {
                    undecided.add(body);
                }
            }
        }
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
        return Inbox.body(message).contains("late") ? LocalTransactionState.UNKNOW : verdict(message);
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        checked.add(message);
        return verdict(message);
    }

    private static LocalTransactionState verdict(Message message) {
        return Inbox.body(message).startsWith("commit") ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.ROLLBACK_MESSAGE;
    }
}
