package e2e;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** What the two drivers share. The Go package wire says what they do. */
abstract class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final PrintStream ANSWERS = System.out;
    private static final Map<String, AtomicInteger> CALLS = new ConcurrentHashMap<>();

    private final Map<String, AutoCloseable> clients = new ConcurrentHashMap<>();
    private final Map<Integer, MessageView> deliveries = new ConcurrentHashMap<>();
    private final AtomicInteger lastRef = new AtomicInteger();

    abstract AutoCloseable start(JsonNode request) throws Exception;

    /** Serves "send" and "recall". */
    abstract Map<String, Object> produce(AutoCloseable client, JsonNode request) throws Exception;

    abstract SimpleConsumer consumer(AutoCloseable client);

    final void run() throws IOException {
        System.setOut(System.err); // the libraries print too
        ExecutorService threads = Executors.newCachedThreadPool();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            JsonNode request = JSON.readTree(line);
            threads.execute(() -> {
                Map<String, Object> answer = new HashMap<>(Map.of("number", request.get("number")));
                try {
                    answer.putAll(serve(request));
                } catch (Exception e) {
                    e.printStackTrace();
                    answer.put("error", e + ", caused by " + e.getCause());
                }
                say(answer);
            });
        }
        System.exit(0);
    }

    private Map<String, Object> serve(JsonNode request) throws Exception {
        AutoCloseable client = clients.get(text(request, "client"));
        MessageView delivery = deliveries.get(request.get("ref").asInt());
        Duration invisible = Duration.ofSeconds(request.get("invisible").asInt());
        switch (text(request, "op")) {
            case "produce", "subscribe", "listen" -> clients.put(text(request, "client"), start(request));
            case "close" -> client.close();
            case "ack" -> consumer(client).ack(delivery);
            case "postpone" -> consumer(client).changeInvisibleDuration(delivery, invisible);
            case "receive" -> {
                return Map.of("messages", consumer(client).receive(32, invisible).stream().map(this::keep).toList());
            }
            default -> {
                return produce(client, request);
            }
        }
        return Map.of();
    }

    private Map<String, Object> keep(MessageView view) {
        Map<String, Object> message = describe(view);
        int ref = lastRef.incrementAndGet();
        deliveries.put(ref, view);
        message.put("ref", ref);
        return message;
    }

    static String text(JsonNode request, String field) {
        return request.get(field).asText();
    }

    static void decide(Transaction transaction, JsonNode request) throws Exception {
        switch (text(request, "transaction")) {
            case "commit" -> transaction.commit();
            case "rollback" -> transaction.rollback();
            default -> {}
        }
    }

    static TransactionResolution check(MessageView view) {
        return "commit".equals(view.getProperties().get("verdict")) ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK;
    }

    static ConsumeResult listen(String client, MessageView view) {
        say(Map.of("client", client, "messages", List.of(describe(view))));
        int call = CALLS.computeIfAbsent(client + " " + view.getMessageId(), id -> new AtomicInteger()).incrementAndGet();
        try {
            Thread.sleep(1000 * Long.parseLong(view.getProperties().getOrDefault("sleep", "0")));
        } catch (InterruptedException e) {
            return ConsumeResult.FAILURE;
        }
        return call <= Integer.parseInt(view.getProperties().getOrDefault("failures", "0")) ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    }

    private static Map<String, Object> describe(MessageView view) {
        return new HashMap<>(Map.of(
            "topic", view.getTopic(), "body", StandardCharsets.UTF_8.decode(view.getBody()).toString(), "tag", view.getTag().orElse(""),
            "keys", view.getKeys(), "properties", view.getProperties(), "messageGroup", view.getMessageGroup().orElse(""),
            "id", view.getMessageId().toString(), "attempt", view.getDeliveryAttempt()));
    }

    private static void say(Map<String, Object> answer) {
        ANSWERS.println(JSON.valueToTree(answer).toString());
    }
}
