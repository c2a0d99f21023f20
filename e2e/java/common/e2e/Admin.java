package e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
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
 * <p>The argument is the password of the user shop; without one no client runs. The tool signs as conf/tools.yml says.
 */
public final class Admin {
    public static void main(String[] password) throws Exception {
        System.setErr(System.out);
        if (password.length > 0) {
            startClients(new AclClientRPCHook(new SessionCredentials("shop", password[0])));
        }
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = commands.readLine()) != null; ) {
            MQAdminStartup.main(line.split(" "));
            forgetCommands();
            System.out.println("\nDONE");
        }
        Runtime.getRuntime().halt(0);
    }

    /** The tool lists its commands at each start, and some keep a client that they have shut down. */
    private static void forgetCommands() throws Exception {
        for (var field : MQAdminStartup.class.getDeclaredFields()) {
            field.setAccessible(true);
            if (field.get(null) instanceof List<?> commands) {
                commands.clear();
            }
        }
    }

    private static void startClients(RPCHook shop) throws Exception {
        var consumer = new DefaultMQPushConsumer("billing", shop, new AllocateMessageQueueAveragely(), true, null);
        consumer.setInstanceName("consumer");
        consumer.setMqClientApiTimeout(Cluster.TIMEOUT_MS); // a cold JVM's first TLS handshake can outlast the default
        consumer.setPersistConsumerOffsetInterval(500);
        consumer.subscribe("orders", "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
        consumer.start();
        var producer = new DefaultMQProducer("checkout", shop, true, null);
        producer.setInstanceName("producer");
        producer.setHeartbeatBrokerInterval(1000);
        producer.setMqClientApiTimeout(Cluster.TIMEOUT_MS);
        producer.setSendMsgTimeout(Cluster.TIMEOUT_MS);
        producer.start();
        // The client's own first lookup holds a lock through that handshake. A send that waits 3 s for the
        // lock takes the auto-create template's route, which has more queues. This call takes no lock.
        producer.fetchPublishMessageQueues("orders");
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
