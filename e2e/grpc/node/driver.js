// The driver of the stock Node.js client. The Go package wire says what it does.
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } = require("rocketmq-client-nodejs");
const { FilterType, TransactionResolution } = require("rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb");

/**
 * @typedef {import("rocketmq-client-nodejs").MessageView} MessageView
 * @typedef {{number: number, op: string, client: string, group: string, filter: string, sql: boolean, topic: string, body: string,
 *   tag: string, keys?: string[], properties?: Record<string, string>, messageGroup: string, ref: number, deliverAt: number,
 *   transaction: string, handle: string, invisible: number}} Request
 */

/** @type {Map<string, Producer | SimpleConsumer | PushConsumer>} */
const clients = new Map();
/** @type {MessageView[]} */
const deliveries = [];

/** @param {object} answer */
function say(answer) {
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}

/** @param {MessageView} view */
function describe(view) {
  const { topic, tag, keys, messageGroup } = view;
  const properties = Object.fromEntries(view.properties);
  return { topic, tag, keys, messageGroup, properties, body: view.body.toString(), id: view.messageId, attempt: view.deliveryAttempt };
}

/** @param {string} client */
function listener(client) {
  /** @type {Map<string, number>} */
  const calls = new Map();
  return {
    /** @param {MessageView} view */
    async consume(view) {
      say({ client, messages: [describe(view)] });
      const call = (calls.get(view.messageId) ?? 0) + 1;
      calls.set(view.messageId, call);
      await sleep(1000 * Number(view.properties.get("sleep") ?? 0));
      return call <= Number(view.properties.get("failures") ?? 0) ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    },
  };
}

/** @param {Request} request */
function newClient(request) {
  const { ENDPOINT = "", ACCESS_KEY, SECRET_KEY = "", TLS } = process.env;
  const sessionCredentials = ACCESS_KEY ? { accessKey: ACCESS_KEY, accessSecret: SECRET_KEY } : undefined;
  const options = { endpoints: ENDPOINT, namespace: "", sslEnabled: TLS !== undefined, sessionCredentials };
  if (request.op === "produce") {
    /** @param {MessageView} view */
    const check = async (view) => (view.properties.get("verdict") === "commit" ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK);
    return new Producer({ ...options, topic: request.topic, checker: { check } });
  }
  const filter = new FilterExpression(request.filter, request.sql ? FilterType.SQL : FilterType.TAG);
  const consumer = { ...options, consumerGroup: request.group, subscriptions: new Map([[request.topic, filter]]) };
  if (request.op === "subscribe") {
    return new SimpleConsumer({ ...consumer, awaitDuration: 1000 });
  }
  return new PushConsumer({ ...consumer, messageListener: listener(request.client) });
}

/**
 * @param {Producer} producer
 * @param {Request} request
 */
async function send(producer, request) {
  const transaction = request.transaction ? producer.beginTransaction() : undefined;
  const message = {
    topic: request.topic,
    body: Buffer.from(request.body),
    tag: request.tag || undefined,
    keys: request.keys,
    properties: new Map(Object.entries(request.properties ?? {})),
    messageGroup: request.messageGroup || undefined,
    deliveryTimestamp: request.deliverAt ? new Date(request.deliverAt) : undefined,
  };
  const receipt = await producer.send(message, transaction);
  if (request.transaction === "commit" || request.transaction === "rollback") {
    await transaction?.[request.transaction]();
  }
  return { id: receipt.messageId, handle: receipt.recallHandle };
}

/**
 * @param {Request} request
 * @returns {Promise<object | undefined>}
 */
async function serve(request) {
  const client = clients.get(request.client);
  const invisible = 1000 * request.invisible;
  if (client === undefined) {
    const started = newClient(request);
    clients.set(request.client, started);
    await started.startup();
  } else if (request.op === "close") {
    await client.shutdown();
  } else if (client instanceof Producer) {
    return request.op === "send" ? send(client, request) : { id: (await client.recallMessage(request.topic, request.handle)).messageId };
  } else if (client instanceof SimpleConsumer && request.op === "receive") {
    const views = await client.receive(32, invisible);
    return { messages: views.map((view) => ({ ...describe(view), ref: deliveries.push(view) })) };
  } else if (client instanceof SimpleConsumer) {
    const view = deliveries[request.ref - 1];
    await (request.op === "ack" ? client.ack(view) : client.changeInvisibleDuration(view, invisible));
  }
}

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  /** @type {Request} */
  const request = JSON.parse(line);
  const result = await serve(request).catch((error) => ({ error: String(error) }));
  say({ ...result, number: request.number });
});
