package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.sysflag.MessageSysFlag;

/** Bodies that a producer compressed with zlib, LZ4 or zstd are stored that way and arrive whole. */
final class CompressionScenario extends Scenario {
    private final List<String> sent = new ArrayList<>();

    @Override
    void run() throws Exception {
        sendEachType("before");
        failover();
        sendEachType("after");

        Inbox inbox = listen(consumer(topic));
        inbox.awaitOnly(sent);
        for (Inbox.Delivery d : inbox.deliveries()) {
            CompressionType type = MessageSysFlag.getCompressionType(d.message().getSysFlag());
            Check.that(d.body().startsWith(type.name()), "the flags say " + type + " for " + d.body().substring(0, 20));
            Check.that(d.message().getStoreSize() < d.body().length() / 4, type + " was not stored compressed");
        }
    }

    private void sendEachType(String round) throws Exception {
        for (CompressionType type : CompressionType.values()) {
            DefaultMQProducer producer = start(Version.compressing(topic, type));
            for (String text : numbered(type + "-" + round, queues.size())) {
                sent.add(text.repeat(1000));
                send(producer, message(text.repeat(1000)), nextQueue());
            }
            producer.shutdown();
        }
    }
}
