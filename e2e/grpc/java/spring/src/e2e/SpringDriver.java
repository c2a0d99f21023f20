package e2e;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.rocketmq.client.annotation.RocketMQMessageListener;
import org.apache.rocketmq.client.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;
import org.apache.rocketmq.client.autoconfigure.RocketMQAutoConfiguration;
import org.apache.rocketmq.client.common.Pair;
import org.apache.rocketmq.client.core.RocketMQClientTemplate;
import org.apache.rocketmq.client.core.RocketMQListener;
import org.apache.rocketmq.client.core.RocketMQTransactionChecker;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ApplicationContext;
import org.springframework.messaging.support.MessageBuilder;

/** The driver of rocketmq-v5-client-spring-boot-starter. Each client is an application of its own, set up by properties. */
public final class SpringDriver extends Driver {
    public static void main(String[] args) throws IOException {
        new SpringDriver().run();
    }

    @ImportAutoConfiguration(RocketMQAutoConfiguration.class)
    static class Application {}

    @RocketMQTransactionListener
    static class Checker implements RocketMQTransactionChecker {
        @Override
        public TransactionResolution check(MessageView view) {
            return Driver.check(view);
        }
    }

    @RocketMQMessageListener(consumerGroup = "${group}")
    static class TagListener implements RocketMQListener {
        @Value("${client}")
        private String client;

        @Override
        public ConsumeResult consume(MessageView view) {
            return listen(client, view);
        }
    }

    @RocketMQMessageListener(consumerGroup = "${group}", filterExpressionType = "sql92")
    static class SqlListener extends TagListener {}

    @Override
    synchronized AutoCloseable start(JsonNode request) {
        String op = text(request, "op");
        boolean sql = request.get("sql").asBoolean();
        String prefix = Map.of("produce", "rocketmq.producer.", "subscribe", "rocketmq.simple-consumer.", "listen", "rocketmq.push-consumer.").get(op);
        Map<String, Object> properties = new HashMap<>(Map.of("client", text(request, "client"), "group", text(request, "group"), "logging.level.root", "error"));
        Map.of(
            "endpoints", System.getenv("ENDPOINT"), "topic", text(request, "topic"), "tag", text(request, "filter"),
            "access-key", System.getenv().getOrDefault("ACCESS_KEY", ""), "secret-key", System.getenv().getOrDefault("SECRET_KEY", ""),
            "consumer-group", text(request, "group"), "filter-expression-type", sql ? "sql92" : "tag", "await-duration", "1"
        ).forEach((name, value) -> properties.put(prefix + name, value));
        SpringApplicationBuilder application = new SpringApplicationBuilder(Application.class).bannerMode(Banner.Mode.OFF).properties(properties);
        if (op.equals("produce")) {
            application.sources(Checker.class);
        } else if (op.equals("listen")) {
            application.sources(sql ? SqlListener.class : TagListener.class);
        }
        AutoCloseable context = application.run();
        if (op.equals("produce")) {
            template(context).getProducer(); // which would otherwise start with the first send
        }
        return context;
    }

    private static RocketMQClientTemplate template(AutoCloseable client) {
        return ((ApplicationContext) client).getBean(RocketMQClientTemplate.class);
    }

    @Override
    Map<String, Object> produce(AutoCloseable client, JsonNode request) throws Exception {
        MessageBuilder<String> message = MessageBuilder.withPayload(text(request, "body"));
        request.path("keys").forEach(key -> message.setHeader("KEYS", key.asText()));
        request.path("properties").properties().forEach(property -> message.setHeader(property.getKey(), property.getValue().asText()));
        String destination = text(request, "topic") + (text(request, "tag").isEmpty() ? "" : ":" + text(request, "tag"));
        RocketMQClientTemplate template = template(client);
        long deliverAt = request.get("deliverAt").asLong();
        SendReceipt receipt;
        if (!text(request, "transaction").isEmpty()) {
            Pair<SendReceipt, Transaction> half = template.sendTransactionMessage(destination, message.build());
            decide(half.getTransaction(), request);
            receipt = half.getSendReceipt();
        } else if (deliverAt != 0) {
            receipt = template.syncSendDelayMessage(destination, message.build(), Duration.ofMillis(deliverAt - System.currentTimeMillis()));
        } else if (!text(request, "messageGroup").isEmpty()) {
            receipt = template.syncSendFifoMessage(destination, message.build(), text(request, "messageGroup"));
        } else {
            receipt = template.syncSendNormalMessage(destination, message.build());
        }
        return Map.of("id", Objects.requireNonNull(receipt, "the template has logged a failure").getMessageId().toString());
    }

    @Override
    SimpleConsumer consumer(AutoCloseable client) {
        return template(client).getSimpleConsumer();
    }
}
