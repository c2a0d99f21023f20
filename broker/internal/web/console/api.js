import { el } from "./dom.js";

const pollMillis = 2000;
const patienceMillis = 10000;

/**
 * Calls a route of /api/v1, and throws the server's own words if it refuses.
 * @param {string[]} path
 * @param {{query?: Record<string, string>, body?: object}} [options] a body makes it a POST
 * @returns {Promise<any>}
 */
export async function api(path, { query, body } = {}) {
  const url = `${location.origin}${location.pathname}api/v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method: body ? "POST" : "GET", body: body && JSON.stringify(body), signal: AbortSignal.timeout(patienceMillis) })
    .catch(() => Promise.reject(new Error("This node does not answer. Every node serves this console.")));
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(await response.text());
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @type {Map<HTMLElement, string>} why each part of the page is out of date */
const troubles = new Map();

/** @type {(part: HTMLElement, trouble?: string) => void} */
function report(part, trouble) {
  if (trouble) troubles.set(part, trouble);
  else troubles.delete(part);
  const banner = /** @type {HTMLElement} */ (document.getElementById("trouble"));
  banner.textContent = [...troubles.values()][0] ?? "";
  banner.hidden = troubles.size === 0;
}

/**
 * Returns a part of a page that loads itself again for as long as it is shown. After a failure it
 * keeps what it had. A "redraw" event draws the latest data again.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => HTMLElement[]} draw
 * @returns {HTMLElement}
 */
export function live(load, draw) {
  const part = el("div.stack");
  /** @type {Data | undefined} */
  let shown;
  const redraw = () => shown !== undefined && part.replaceChildren(...draw(shown));
  part.addEventListener("redraw", redraw);
  const poll = async () => {
    try {
      const data = await load();
      report(part);
      const selection = getSelection();
      const inUse = (selection && !selection.isCollapsed && part.contains(selection.anchorNode)) || part.matches(":active");
      if (!inUse && JSON.stringify(data) !== JSON.stringify(shown)) {
        shown = data;
        redraw();
      }
    } catch (error) {
      report(part, /** @type {Error} */ (error).message);
    }
  };
  addEventListener("hashchange", () => report(part), { once: true });
  (async () => {
    do {
      if (!document.hidden || shown === undefined) await poll();
      if (part.isConnected) await new Promise((resume) => setTimeout(resume, pollMillis));
    } while (part.isConnected);
    report(part);
  })();
  return part;
}
