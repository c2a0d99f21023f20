package e2e;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Batch, asynchronous and one-way sends, and a send that creates its topic. */
final class SendModesScenario extends Scenario {
    private final List<String> sent = new ArrayList<>();

    @Override
    void run() throws Exception {
        Inbox inbox = listen(consumer(topic));
        sendInEachMode("before", inbox);
        failover();
        sendAll(numbered("route", queues.size())); // once these are through, the route names live nodes
        sendInEachMode("after", inbox);
    }

    private void sendInEachMode(String round, Inbox inbox) throws Exception {
        sendBatch(numbered(round + "-batch", 20));
        for (String body : numbered(round + "-async", 12)) {
            Check.persist(() -> sendAsync(body).get());
            sent.add(body);
        }
        for (String body : numbered(round + "-oneway", 12)) {
            producer().sendOneway(message(body));
            sent.add(body);
        }
        inbox.await(sent);

        String created = topic + "-" + round;
        Check.persist(() -> producer().send(new Message(created, round.getBytes())));
        Check.eventually(() -> Check.that(Inbox.bodies(Cluster.read(created)).contains(round), "nothing in " + created));
    }

    private void sendBatch(List<String> bodies) throws Exception {
        SendResult result = Check.persist(() -> producer().send(bodies.stream().map(this::message).toList()));
        int first = (int) result.getQueueOffset();
        List<MessageExt> stored = Cluster.read(result.getMessageQueue()).subList(first, first + bodies.size());
        Check.equal(bodies, stored.stream().map(Inbox::body).toList(), "batch at consecutive offsets");
        Check.equal(bodies.size(), result.getOffsetMsgId().split(",").length, "ids in the answer");
        sent.addAll(bodies);
    }

    private CompletableFuture<SendResult> sendAsync(String body) throws Exception {
        var outcome = new CompletableFuture<SendResult>();
        producer().send(message(body), new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                outcome.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                outcome.completeExceptionally(failure);
            }
        });
        return outcome;
    }
}
