import { api } from "./api.js";
import { card, el, input, table } from "./dom.js";

/**
 * @typedef {{id: string, offsetId: string, broker: string, queue: number, offset: number, time: string, tag?: string, keys?: string[],
 *   properties: Record<string, string>, body?: string, bodyBase64?: string, note?: string, reason?: string, more?: boolean}} Message
 */

/** How much of each body is shown. */
export const bodyBytes = "16384";

/** @type {(message: Message) => HTMLElement} */
export function drawMessage(message) {
  const body = message.body ?? message.bodyBase64 ?? "";
  const place = `${message.broker}/${message.queue}/${message.offset}`;
  const facts = [["Id", message.id], ["Offset id", message.offsetId], ["Place", place], ...Object.entries(message.properties)];
  return el("details",
    el("summary", el("span.faint", new Date(message.time).toLocaleString("sv")), message.tag && el("span.pill.accent", message.tag),
      message.reason && el("span.warn", message.reason), message.keys && el("strong", message.keys.join(" ")), el("code", body.slice(0, 200))),
    el("div.stack",
      el("pre", body),
      [message.bodyBase64 && "the body is not text, and is shown in Base64", message.note].map((note) => note && el("div.warn", note)),
      table(facts, { Property: ([name]) => name, Value: ([, value]) => el("code", value) }, "")));
}

/** @type {Record<string, (text: string) => Record<string, string>>} */
const searches = {
  key: (key) => ({ key }),
  id: (id) => ({ id }),
  "broker/queue/offset": (place) => {
    const [broker, queue = "", offset = ""] = place.split("/");
    return { broker, queue, offset };
  },
};

/**
 * @param {string} [topicName] searched at once
 * @param {string} [place] a queue and offset in it, as broker/queue/offset
 * @returns {HTMLElement}
 */
export function messageSearch(topicName = "", place = "") {
  const topic = input("Topic", { value: topicName, required: true });
  const names = Object.assign(el("datalist"), { id: "topic-names" });
  topic.setAttribute("list", names.id);
  topic.onfocus = async () => names.replaceChildren(...(await api(["topics"]).catch(() => [])).map((/** @type {{name: string}} */ known) => new Option(known.name)));
  const by = Object.assign(document.createElement("select"), { ariaLabel: "Search by" });
  by.append(...Object.keys(searches).map((name) => new Option(name)));
  by.selectedIndex = place ? 2 : 0;
  const text = input("Leave empty for the newest", { value: place, size: 36 });
  const results = el("div.stack");
  const search = async () => {
    const wanted = text.value.trim();
    try {
      const found = await api(["topics", topic.value.trim(), "messages"], { query: { bodyBytes, ...(wanted && searches[by.value](wanted)) } });
      results.replaceChildren(...(found.length > 0 ? found.map(drawMessage) : [el("div.faint", "No such message.")]));
    } catch (error) {
      results.replaceChildren(el("div.notice.bad", /** @type {Error} */ (error).message));
    }
  };
  const form = el("form.row", el("h2", "Messages"), el("span.end"), topic, names, by, text, el("button", "Search"));
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  if (topicName) search();
  return card("", form, results);
}
