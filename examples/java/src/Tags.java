import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

/** Sends three tagged messages, and receives the two whose tags it subscribes to. */
public class Tags {
    public static void main(String[] args) throws Exception {
        String nameServer = System.getenv().getOrDefault("NAMESRV_ADDR", "127.0.0.1:9876");

        var producer = new DefaultMQProducer("shop");
        producer.setNamesrvAddr(nameServer);
        producer.start();
        for (String tag : List.of("created", "paid", "shipped")) {
            producer.send(new Message("orders", tag, ("order " + tag).getBytes())); // the first send creates the topic
        }
        producer.shutdown();

        var received = new CountDownLatch(2);
        var consumer = new DefaultMQPushConsumer("accounting");
        consumer.setNamesrvAddr(nameServer);
        consumer.subscribe("orders", "paid || shipped");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            for (var message : messages) {
                System.out.println("received: " + new String(message.getBody()));
                received.countDown();
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.setAwaitTerminationMillisWhenShutdown(5000);
        consumer.start();
        received.await();
        consumer.shutdown();
    }
}
