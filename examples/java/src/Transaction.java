import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Sends two messages in transactions, and receives the one that was committed. */
public class Transaction implements TransactionListener {
    /** Runs once the broker has stored the message, hidden. Do the database's transaction here. */
    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
        return verdict(message);
    }

    /** Runs if the broker never heard the verdict. Look it up in the database here. */
    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return verdict(message);
    }

    private static LocalTransactionState verdict(Message message) {
        boolean accepted = new String(message.getBody()).endsWith("accepted");
        return accepted ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.ROLLBACK_MESSAGE;
    }

    public static void main(String[] args) throws Exception {
        String nameServer = System.getenv().getOrDefault("NAMESRV_ADDR", "127.0.0.1:9876");

        var producer = new TransactionMQProducer("checkout");
        producer.setNamesrvAddr(nameServer);
        producer.setTransactionListener(new Transaction());
        producer.start();
        producer.sendMessageInTransaction(new Message("payments", "payment declined".getBytes()), null);
        producer.sendMessageInTransaction(new Message("payments", "payment accepted".getBytes()), null);

        var consumer = new DefaultLitePullConsumer("ledger");
        consumer.setNamesrvAddr(nameServer);
        consumer.subscribe("payments", "*");
        consumer.start();
        List<MessageExt> messages = List.of();
        while (messages.isEmpty()) {
            messages = consumer.poll();
        }
        messages.forEach(message -> System.out.println("received: " + new String(message.getBody())));
        consumer.commit();
        consumer.shutdown();
        producer.shutdown();
    }
}
