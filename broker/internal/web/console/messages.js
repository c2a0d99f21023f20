import { api } from "./api.js";
import { card, el, input, table } from "./dom.js";

/**
 * @typedef {{id: string, offsetId: string, broker: string, queue: number, offset: number, time: string, tag?: string, keys?: string[],
 *   properties: Record<string, string>, body?: string, bodyBase64?: string, note?: string,
 *   state?: string, due?: string, reason?: string, more?: boolean, next?: string}} Message
 */

/** How much of each body is shown. */
export const bodyBytes = "16384";

/** @type {(message: Message) => HTMLElement} */
export function drawMessage(message) {
  const body = message.body ?? message.bodyBase64 ?? "";
  const place = message.offset < 0 ? `${message.broker}, in no queue` : `${message.broker}/${message.queue}/${message.offset}`;
  const state = `${message.state}${message.due ? ` until ${new Date(message.due).toLocaleString("sv")}` : ""}`;
  const facts = [["Id", message.id], ["Offset id", message.offsetId], ["Place", place], ["State", state], ...Object.entries(message.properties)];
  return el("details",
    el("summary", el("span.faint", new Date(message.time).toLocaleString("sv")), message.tag && el("span.pill.accent", message.tag),
      message.offset < 0 && el("span.pill.warn", state), message.reason && el("span.warn", message.reason), message.keys && el("strong", message.keys.join(" ")), el("code", body.slice(0, 200))),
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
  /** @type {(name: string, query: Record<string, string>, shown?: Element[]) => Promise<void>} */
  const show = async (name, query, shown = []) => {
    try {
      /** @type {Message[]} */
      const found = await api(["topics", name, "messages"], { query });
      const all = [...shown, ...found.map(drawMessage)];
      const { more, next } = found.at(-1) ?? {};
      const older = el("button", "Show older");
      older.onclick = () => show(name, { ...query, after: next ?? "" }, all);
      const rest = more ? [el("div.row", el("span.faint", `More exist than these ${all.length}.`), next && older)] : [];
      results.replaceChildren(...(all.length > 0 ? [...all, ...rest] : [el("div.faint", "No such message.")]));
    } catch (error) {
      results.replaceChildren(...shown, el("div.notice.bad", /** @type {Error} */ (error).message));
    }
  };
  const search = () => {
    const wanted = text.value.trim();
    show(topic.value.trim(), { bodyBytes, ...(wanted && searches[by.value](wanted)) });
  };
  const form = el("form.row", el("h2", "Messages"), el("span.end"), topic, names, by, text, el("button", "Search"));
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  if (topicName) search();
  return card("", form, results);
}
