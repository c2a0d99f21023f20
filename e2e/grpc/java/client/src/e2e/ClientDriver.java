package e2e;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.stream.StreamSupport;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientConfigurationBuilder;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.java.impl.producer.SendReceiptImpl;

/** The driver of rocketmq-client-java. */
public final class ClientDriver extends Driver {
    private final ClientServiceProvider provider = ClientServiceProvider.loadService();

    public static void main(String[] args) throws IOException {
        new ClientDriver().run();
    }

    @Override
    AutoCloseable start(JsonNode request) throws Exception {
        ClientConfigurationBuilder builder = ClientConfiguration.newBuilder().setEndpoints(System.getenv("ENDPOINT"));
        if (System.getenv("ACCESS_KEY") != null) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(System.getenv("ACCESS_KEY"), System.getenv("SECRET_KEY")));
        }
        String topic = text(request, "topic");
        if (text(request, "op").equals("produce")) {
            return provider.newProducerBuilder().setClientConfiguration(builder.build()).setTopics(topic).setTransactionChecker(Driver::check).build();
        }
        FilterExpressionType type = request.get("sql").asBoolean() ? FilterExpressionType.SQL92 : FilterExpressionType.TAG;
        Map<String, FilterExpression> filters = Map.of(topic, new FilterExpression(text(request, "filter"), type));
        if (text(request, "op").equals("subscribe")) {
            return provider.newSimpleConsumerBuilder().setClientConfiguration(builder.build()).setConsumerGroup(text(request, "group"))
                .setSubscriptionExpressions(filters).setAwaitDuration(Duration.ofSeconds(1)).build();
        }
        return provider.newPushConsumerBuilder().setClientConfiguration(builder.build()).setConsumerGroup(text(request, "group"))
            .setSubscriptionExpressions(filters).setMessageListener(view -> listen(text(request, "client"), view)).build();
    }

    @Override
    Map<String, Object> produce(AutoCloseable client, JsonNode request) throws Exception {
        Producer producer = (Producer) client;
        if (text(request, "op").equals("recall")) {
            return Map.of("id", producer.recallMessage(text(request, "topic"), text(request, "handle")).getMessageId().toString());
        }
        MessageBuilder message = provider.newMessageBuilder().setTopic(text(request, "topic"))
            .setBody(text(request, "body").getBytes(StandardCharsets.UTF_8))
            .setKeys(StreamSupport.stream(request.path("keys").spliterator(), false).map(JsonNode::asText).toArray(String[]::new));
        request.path("properties").properties().forEach(property -> message.addProperty(property.getKey(), property.getValue().asText()));
        if (!text(request, "tag").isEmpty()) {
            message.setTag(text(request, "tag"));
        }
        if (!text(request, "messageGroup").isEmpty()) {
            message.setMessageGroup(text(request, "messageGroup"));
        }
        if (request.get("deliverAt").asLong() != 0) {
            message.setDeliveryTimestamp(request.get("deliverAt").asLong());
        }
        Transaction transaction = text(request, "transaction").isEmpty() ? null : producer.beginTransaction();
        SendReceiptImpl receipt = (SendReceiptImpl) (transaction == null ? producer.send(message.build()) : producer.send(message.build(), transaction));
        decide(transaction, request);
        return Map.of("id", receipt.getMessageId().toString(), "handle", Objects.toString(receipt.getRecallHandle(), ""));
    }

    @Override
    SimpleConsumer consumer(AutoCloseable client) {
        return (SimpleConsumer) client;
    }
}
