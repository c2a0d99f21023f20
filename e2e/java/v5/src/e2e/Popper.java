package e2e;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.AckCallback;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.consumer.PopCallback;
import org.apache.rocketmq.client.consumer.PopResult;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.common.constant.ConsumeInitMode;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.header.AckMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ChangeInvisibleTimeRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ExtraInfoUtil;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;

/** The client's pop calls, which its consumer classes only partly use, made on one broker name. */
record Popper(String topic, String broker, boolean ordered) {
    /** Returns what is visible now or within a moment. */
    List<MessageExt> pop(int most, long invisibleMs) throws Exception {
        var header = new PopMessageRequestHeader();
        header.setConsumerGroup(topic);
        header.setTopic(topic);
        header.setQueueId(-1);
        header.setMaxMsgNums(most);
        header.setInvisibleTime(invisibleMs);
        header.setPollTime(300);
        header.setBornTime(System.currentTimeMillis());
        header.setInitMode(ConsumeInitMode.MIN);
        header.setOrder(ordered);
        var outcome = new CompletableFuture<PopResult>();
        api().popMessageAsync(broker, address(), header, Cluster.TIMEOUT_MS, new PopCallback() {
            @Override
            public void onSuccess(PopResult result) {
                outcome.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                outcome.completeExceptionally(failure);
            }
        });
        List<MessageExt> found = outcome.get().getMsgFoundList();
        return found == null ? List.of() : found;
    }

    /** Pops until it has that many messages. */
    List<MessageExt> take(int count, long invisibleMs) throws Exception {
        List<MessageExt> taken = new ArrayList<>();
        Check.eventually(() -> {
            taken.addAll(pop(count - taken.size(), invisibleMs));
            Check.equal(count, taken.size(), "messages popped");
        });
        return taken;
    }

    void ack(MessageExt message) throws Exception {
        var header = new AckMessageRequestHeader();
        header.setConsumerGroup(topic);
        header.setTopic(realTopic(message));
        header.setQueueId(message.getQueueId());
        header.setOffset(message.getQueueOffset());
        header.setExtraInfo(receipt(message));
        confirm(callback -> api().ackMessageAsync(address(), Cluster.TIMEOUT_MS, callback, header));
    }

    void ackAll(List<MessageExt> messages) throws Exception {
        List<String> receipts = messages.stream().map(Popper::receipt).toList();
        confirm(callback -> api().batchAckMessageAsync(address(), Cluster.TIMEOUT_MS, callback, topic, topic, receipts));
    }

    /** Changes how long a message stays invisible, which gives it a new receipt. */
    void hide(MessageExt message, long invisibleMs) throws Exception {
        var header = new ChangeInvisibleTimeRequestHeader();
        header.setConsumerGroup(topic);
        header.setTopic(realTopic(message));
        header.setQueueId(message.getQueueId());
        header.setOffset(message.getQueueOffset());
        header.setExtraInfo(receipt(message));
        header.setInvisibleTime(invisibleMs);
        AckResult result = confirm(callback -> api().changeInvisibleTimeAsync(broker, address(), header, Cluster.TIMEOUT_MS, callback));
        message.getProperties().put("POP_CK", result.getExtraInfo());
    }

    private interface Call {
        void start(AckCallback callback) throws Exception;
    }

    private static AckResult confirm(Call call) throws Exception {
        AckResult answer = Check.persist(() -> {
            var outcome = new CompletableFuture<AckResult>();
            call.start(new AckCallback() {
                @Override
                public void onSuccess(AckResult result) {
                    outcome.complete(result);
                }

                @Override
                public void onException(Throwable failure) {
                    outcome.completeExceptionally(failure);
                }
            });
            return outcome.get();
        });
        Check.equal(AckStatus.OK, answer.getStatus(), "answer");
        return answer;
    }

    private static String receipt(MessageExt message) {
        return message.getProperty("POP_CK");
    }

    private String realTopic(MessageExt message) {
        return ExtraInfoUtil.getRealTopic(ExtraInfoUtil.split(receipt(message)), topic, topic);
    }

    private String address() throws Exception {
        return Cluster.ADMIN.examineBrokerClusterInfo().getBrokerAddrTable().get(broker).selectBrokerAddr();
    }

    @SuppressWarnings("deprecation")
    private static MQClientAPIImpl api() throws Exception {
        return Scenario.producer().getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
    }
}
