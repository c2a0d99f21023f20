import { api, live } from "./api.js";
import { deadLetters } from "./dead_letters.js";
import { card, el, input, link, since, table, tiles } from "./dom.js";
import { plot } from "./plot.js";

/**
 * @typedef {import("./topics.js").Queue & {topic: string, offset: number, lag: number, inFlight?: number, unsubscribed?: boolean,
 *   waitingOffset?: number, waitingSince?: string}} Position
 * @typedef {{client: string, address: string, language: string, protocol: string, nodes: string[]}} Member
 * @typedef {{name: string, broadcasting: boolean, topics: string[], members: number, lag: number, consumedPerSecond: number,
 *   waitingRetries: number, deadLetters: number, warnings: string[], memberList?: Member[], positions?: Position[]}} ConsumerGroup
 */

const maxLagSamples = 450;

/** @returns {HTMLElement[]} */
export function groupList() {
  const filter = input("Filter by name", { type: "search" });
  const list = live(() => api(["consumer-groups"]), (/** @type {ConsumerGroup[]} */ groups) => [card("", table(
    groups.filter((group) => group.name.toLowerCase().includes(filter.value.trim().toLowerCase())).sort((a, b) => b.warnings.length - a.warnings.length), {
      "Consumer group": (group) => link(group.name, "groups", group.name),
      Topics: (group) => group.topics.map((topic) => el("div", link(topic, "topics", topic))),
      Members: (group) => group.members,
      Lag: (group) => (group.broadcasting ? "broadcasts" : group.lag),
      "Delivered a second": (group) => group.consumedPerSecond,
      Warnings: (group) => group.warnings.map((warning) => el("div.warn", warning)),
    }, "No consumer group to show."))]);
  filter.oninput = () => list.dispatchEvent(new Event("redraw"));
  return [el("div.row", el("h1", "Consumer groups"), el("span.end"), filter), list];
}

/** @type {(name: string) => HTMLElement[]} */
export function groupPage(name) {
  /** @type {[number, number][]} the lag since the page was opened */
  let lags = [];
  const load = async () => {
    const group = await api(["consumer-groups", name]);
    lags = [...lags.slice(-maxLagSamples), [Date.now(), group.lag]];
    return { group, lags };
  };
  const queues = el("div");
  const summary = live(load, ({ group }) => {
    queues.replaceChildren(drawQueues(group));
    return drawGroup(group, lags);
  });
  return [summary, deadLetters(name), queues];
}

/** @type {(group: ConsumerGroup, lags: [number, number][]) => HTMLElement[]} */
function drawGroup(group, lags) {
  return [
    el("div.row", el("h1", group.name), group.broadcasting && el("span.pill.faint", "broadcasting: members keep their own offsets")),
    ...group.warnings.map((warning) => el("div.notice.warn", warning)),
    tiles({
      Members: group.members, Lag: group.lag, "Delivered a second": group.consumedPerSecond,
      "Waiting retries": group.waitingRetries, "Dead letters": group.deadLetters,
    }),
    el("div.columns",
      plot("Lag", lags.map(([time]) => time), [{ name: "waiting", colour: "third", values: lags.map(([, lag]) => lag) }]),
      card("Members", table(group.memberList ?? [], {
        Client: (member) => member.client, Address: (member) => member.address, Language: (member) => member.language,
        Protocol: (member) => member.protocol, Nodes: (member) => member.nodes.join(", "),
      }, "None is online."))),
  ];
}

/** @type {(group: ConsumerGroup) => HTMLElement} */
function drawQueues(group) {
  return card("Queues", table([...(group.positions ?? [])].sort((a, b) => b.lag - a.lag), {
    Topic: (position) => link(position.topic, "topics", position.topic),
    Queue: (position) => `${position.broker}/${position.queue}`,
    Offset: (position) => position.offset,
    Lag: (position) => (position.unsubscribed ? "unsubscribed" : position.lag),
    "In flight": (position) => position.inFlight ?? 0,
    "Next message has waited": (position) =>
      position.waitingSince && link(since(position.waitingSince), "messages", position.topic, `${position.broker}/${position.queue}/${position.waitingOffset}`),
  }, "It has no offset yet."));
}
