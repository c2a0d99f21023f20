package e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/**
 * Runs each line of its input as an mqadmin command, and prints DONE after it, so that one JVM
 * serves them all. Meanwhile a producer sends to the topic orders, and the group billing reads it.
 *
 * <p>The arguments are the passwords of the administrator and of the user shop.
 */
public final class Admin {
    public static void main(String[] passwords) throws Exception {
        System.setErr(System.out);
        startClients(new AclClientRPCHook(new SessionCredentials("shop", passwords[1])));
        var administrator = new AclClientRPCHook(new SessionCredentials("cluster", passwords[0]));
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = commands.readLine()) != null; ) {
            MQAdminStartup.main0(line.split(" "), administrator);
            System.out.println("\nDONE");
        }
        Runtime.getRuntime().halt(0);
    }

    private static void startClients(RPCHook shop) throws Exception {
        var consumer = new DefaultMQPushConsumer("billing", shop, new AllocateMessageQueueAveragely(), true, null);
        consumer.setInstanceName("consumer");
        consumer.setPersistConsumerOffsetInterval(500);
        consumer.subscribe("orders", "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
        consumer.start();
        var producer = new DefaultMQProducer("checkout", shop, true, null);
        producer.setInstanceName("producer");
        producer.setHeartbeatBrokerInterval(1000);
        producer.setSendMsgTimeout(30_000);
        producer.start();
        new Thread(() -> {
            try {
                for (int i = 0; ; i++, Thread.sleep(200)) {
                    producer.send(new Message("orders", "paid", "order-" + i, ("body-" + i).getBytes(UTF_8)));
                }
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }).start();
    }
}
