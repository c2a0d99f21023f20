package e2e;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.trace.TraceView;
import org.apache.rocketmq.common.message.MessageExt;

/** Clients with tracing on leave traces that the admin API finds by message id. */
final class TraceScenario extends Scenario {
    private static final String TRACES = "RMQ_SYS_TRACE_TOPIC";

    @Override
    void run() throws Exception {
        listen(prepare(new DefaultMQPushConsumer(topic, true, null)));
        DefaultMQProducer producer = start(new DefaultMQProducer(topic, true, null));
        String before = awaitTraced(producer);
        failover();
        Check.eventually(() -> Check.that(isTraced(before), "the traces of " + before + " are gone"));
        awaitTraced(producer);
    }

    /** Sends until a message has been traced, since clients give up on traces that they cannot deliver. */
    private String awaitTraced(DefaultMQProducer producer) throws Exception {
        List<String> ids = new ArrayList<>();
        return Check.persist(() -> {
            ids.add(send(producer, message("traced"), nextQueue()).getMsgId());
            Thread.sleep(500);
            for (String id : ids) {
                if (isTraced(id)) {
                    return id;
                }
            }
            throw new AssertionError("none of " + ids.size() + " messages has traces of both its send and its consumption");
        });
    }

    private static boolean isTraced(String id) {
        List<String> kinds = new ArrayList<>();
        try {
            for (MessageExt traces : Cluster.ADMIN.queryMessage(TRACES, id, 32, 0, Long.MAX_VALUE).getMessageList()) {
                TraceView.decodeFromTraceTransData(id, traces).forEach(view -> kinds.add(view.getMsgType()));
            }
        } catch (Exception nothingFound) {
            return false;
        }
        return kinds.containsAll(List.of("Pub", "SubBefore", "SubAfter"));
    }
}
