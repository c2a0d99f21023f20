package e2e;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** The calls that are spelled differently in 4.9 and 5.x. */
final class Version {
    static void broadcast(DefaultMQPushConsumer consumer) {
        consumer.setMessageModel(MessageModel.BROADCASTING);
    }

    static DefaultMQProducer compressing(String group, CompressionType type) {
        var producer = new DefaultMQProducer(group);
        producer.setCompressType(type);
        return producer;
    }
}
