import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Schedules two messages, recalls one, and polls for the other. */
public class Timer {
    public static void main(String[] args) throws Exception {
        String nameServer = System.getenv().getOrDefault("NAMESRV_ADDR", "127.0.0.1:9876");

        var producer = new DefaultMQProducer("shop");
        producer.setNamesrvAddr(nameServer);
        producer.start();
        var cancellation = new Message("reminders", "cancel the unpaid order".getBytes());
        cancellation.setDelayTimeSec(30 * 60);
        String handle = producer.send(cancellation).getRecallHandle();
        var reminder = new Message("reminders", "ask for a review".getBytes());
        reminder.setDeliverTimeMs(System.currentTimeMillis() + 1500);
        producer.send(reminder);
        producer.recallMessage("reminders", handle); // the order was paid after all
        producer.shutdown();

        var consumer = new DefaultLitePullConsumer("mailer");
        consumer.setNamesrvAddr(nameServer);
        consumer.subscribe("reminders", "*");
        consumer.start();
        List<MessageExt> messages = List.of();
        while (messages.isEmpty()) {
            messages = consumer.poll();
        }
        messages.forEach(message -> System.out.println("received: " + new String(message.getBody())));
        consumer.commit();
        consumer.shutdown();
    }
}
