package e2e;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

/** Two namespaces use the same topic and group names without meeting, retries included. */
@SuppressWarnings("deprecation") // 5.x has a second kind of namespace, which only its proxy applies
final class NamespaceScenario extends Scenario {
    private record Tenant(String namespace, DefaultMQProducer producer, Inbox inbox) {}

    @Override
    void run() throws Exception {
        List<Tenant> tenants = List.of(tenant("red"), tenant("blue"));
        sendRound(tenants, "-before");
        failover();
        sendRound(tenants, "-after");
        for (Tenant t : tenants) {
            t.inbox.awaitOnly(concat(bodies(t, "-before"), bodies(t, "-after")));
            for (String body : t.inbox.bodies()) {
                Check.eventually(() -> Check.that(
                    t.inbox.deliveries(body).stream().anyMatch(d -> d.reconsumeTimes() > 0), body + " was not retried"));
            }
        }
    }

    private Tenant tenant(String namespace) throws Exception {
        Cluster.createTopic(namespace + "%" + topic);
        var producer = new DefaultMQProducer(topic);
        producer.setNamespace(namespace);
        var consumer = new DefaultMQPushConsumer(topic);
        consumer.setNamespace(namespace);
        return new Tenant(namespace, start(producer), listen(prepare(consumer), m -> m.getReconsumeTimes() > 0));
    }

    private List<String> bodies(Tenant tenant, String round) {
        return numbered(tenant.namespace + round, queues.size());
    }

    private void sendRound(List<Tenant> tenants, String round) throws Exception {
        for (Tenant tenant : tenants) {
            for (String body : bodies(tenant, round)) {
                send(tenant.producer, message(body), nextQueue());
            }
        }
    }
}
