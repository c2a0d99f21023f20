package e2e;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.protocol.heartbeat.MessageModel;

/** The calls that are spelled differently in 4.9 and 5.x. */
final class Version {
    static void broadcast(DefaultMQPushConsumer consumer) {
        consumer.setMessageModel(MessageModel.BROADCASTING);
    }

    /** In 4.9 setCompressType changes the flag but not the compressor; only this property sets both. */
    static DefaultMQProducer compressing(String group, CompressionType type) {
        System.setProperty("rocketmq.message.compressType", type.name());
        try {
            return new DefaultMQProducer(group);
        } finally {
            System.clearProperty("rocketmq.message.compressType");
        }
    }
}
