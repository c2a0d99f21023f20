import { groupList, groupPage } from "./groups.js";
import { messageSearch } from "./messages.js";
import { overview } from "./overview.js";
import { topicList, topicPage } from "./topics.js";

/** @type {Map<string, (...parts: string[]) => HTMLElement[]>} by the first part of the address after "#/" */
const pages = new Map([
  ["topics", (name) => (name ? topicPage(name) : topicList())],
  ["groups", (name) => (name ? groupPage(name) : groupList())],
  ["messages", (...parts) => [messageSearch(...parts)]],
]);

/** @type {(part: string) => string} a name such as %DLQ%g may have been typed as it is */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function show() {
  const [page = "", ...parts] = location.hash.split("/").slice(1).map(decode);
  document.querySelector("main")?.replaceChildren(...(pages.get(page) ?? overview)(...parts));
  document.title = [parts[0] ?? page, "raftmq"].filter(Boolean).join(" · ");
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.getAttribute("href") === `#/${page}` ? "page" : null;
}

addEventListener("hashchange", show);
show();
