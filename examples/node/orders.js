// Sends a message over gRPC, receives it by its tag, and acknowledges it.
const { Producer, SimpleConsumer } = require("rocketmq-client-nodejs");

const logger = { info() {}, warn: console.warn, error: console.error }; // in place of a file under ~/logs
const options = { endpoints: process.env.ENDPOINT ?? "127.0.0.1:8081", namespace: "", logger };

async function main() {
  const producer = new Producer(options);
  await producer.startup();
  await producer.send({ topic: "node-orders", tag: "paid", body: Buffer.from("order paid") });
  await producer.shutdown();

  const consumer = new SimpleConsumer({ ...options, consumerGroup: "node-billing", subscriptions: new Map([["node-orders", "paid"]]) });
  await consumer.startup();
  for (const received of await consumer.receive(16, 30_000)) {
    console.log("received:", received.body.toString());
    await consumer.ack(received);
  }
  await consumer.shutdown();
}

main();
