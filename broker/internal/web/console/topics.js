import { api, live } from "./api.js";
import { card, el, input, link, table, tiles } from "./dom.js";
import { messageSearch } from "./messages.js";

/**
 * @typedef {{broker: string, queue: number, minOffset: number, maxOffset: number, draining?: boolean}} Queue
 * @typedef {{name: string, system: boolean, queues: number, readable: boolean, writable: boolean, retention?: string, dedupWindow?: string,
 *   brokers: string[], readOnlyBrokers?: string[], messages: number, storedPerSecond: number, drainingQueues?: number, queueList?: Queue[], consumerGroups?: string[]}} Topic
 */

/** @type {(topic: Topic) => HTMLElement} */
const settings = (topic) =>
  el("span.row", [
    !topic.readable && el("span.pill.warn", "not readable"), !topic.writable && el("span.pill.warn", "not writable"),
    topic.retention && el("span.pill.faint", `retention ${topic.retention}`), topic.dedupWindow && el("span.pill.faint", `dedup ${topic.dedupWindow}`),
    topic.readOnlyBrokers && el("span.pill.faint", `read-only on ${topic.readOnlyBrokers.join(", ")}`),
    !!topic.drainingQueues && el("span.pill.faint", `${topic.drainingQueues} draining`),
  ]);

/** @returns {HTMLElement[]} */
export function topicList() {
  const filter = input("Filter by name", { type: "search" });
  const system = input("System topics", { type: "checkbox" });
  const list = live(() => api(["topics"]), (/** @type {Topic[]} */ topics) => [card("", table(
    topics.filter((topic) => (system.checked || !topic.system) && topic.name.toLowerCase().includes(filter.value.trim().toLowerCase())), {
      Topic: (topic) => link(topic.name, "topics", topic.name),
      Settings: settings,
      Queues: (topic) => topic.queues * topic.brokers.length,
      Messages: (topic) => topic.messages,
      "Stored a second": (topic) => topic.storedPerSecond,
    }, "No topic to show. A first send creates one, as does: raftmq topic create"))]);
  filter.oninput = system.onchange = () => list.dispatchEvent(new Event("redraw"));
  return [el("div.row", el("h1", "Topics"), el("label.row.end.faint", system, "System topics"), filter), list];
}

/** @type {(name: string) => HTMLElement[]} */
export function topicPage(name) {
  return [
    live(() => api(["topics", name]), (/** @type {Topic} */ topic) => [
      el("div.row", el("h1", name), settings(topic)),
      tiles({ Messages: topic.messages, "Stored a second": topic.storedPerSecond, Queues: topic.queueList?.length ?? 0 }),
      el("div.columns",
        card("Queues", table(topic.queueList ?? [], {
          Queue: (queue) => `${queue.broker}/${queue.queue}${queue.draining ? " (draining)" : ""}`,
          "First offset": (queue) => queue.minOffset, "Next offset": (queue) => queue.maxOffset,
        }, "")),
        card("Consumer groups", table(topic.consumerGroups ?? [], { Name: (group) => link(group, "groups", group) }, "None reads this topic."))),
    ]),
    messageSearch(name),
  ];
}
