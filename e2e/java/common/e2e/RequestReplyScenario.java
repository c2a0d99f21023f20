package e2e;

import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.MessageExt;

/** Each request gets its own reply. */
final class RequestReplyScenario extends Scenario {
    @Override
    void run() throws Exception {
        listen(consumer(topic), RequestReplyScenario::reply);
        DefaultMQProducer requester = start(new DefaultMQProducer(topic));
        ask(requester, numbered("before", 2 * queues.size()));
        failover();
        ask(requester, numbered("after", 2 * queues.size()));
    }

    private void ask(DefaultMQProducer requester, List<String> questions) throws Exception {
        for (String question : questions) {
            var answer = Check.persist(() -> requester.request(message(question), 5000));
            Check.equal("re: " + question, Inbox.body(answer), "reply");
        }
    }

    private static boolean reply(MessageExt request) {
        try {
            producer().send(MessageUtil.createReplyMessage(request, ("re: " + Inbox.body(request)).getBytes()));
        } catch (Exception e) {
            e.printStackTrace(); // the requester asks again
        }
        return true;
    }
}
