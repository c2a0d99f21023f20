import { count, el } from "./dom.js";

const compact = new Intl.NumberFormat("en-US", { notation: "compact" });

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @type {(value: number) => number} a round number, at least value, whose half is round too */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * ([2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {string} title
 * @param {number[]} times in Unix ms, rising
 * @param {{name: string, colour: string, values: number[]}[]} lines
 * @returns {HTMLElement}
 */
export function plot(title, times, lines) {
  const top = ceiling(Math.max(0, ...lines.flatMap((line) => line.values)));
  const end = times.at(-1) ?? Date.now();
  const start = Math.min(times[0] ?? end, end - 60000);
  const xs = times.map((time) => (100 * (time - start)) / (end - start));
  const chart = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  chart.append(svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }));
  for (const { colour, values } of xs.length > 0 ? lines : []) {
    const points = values.map((value, i) => `${xs[i]} ${100 - (100 * value) / top}`).join("L");
    chart.append(svg("path", { class: `area ${colour}`, d: `M${xs[0]} 100L${points}V100Z` }), svg("path", { class: `line ${colour}`, d: `M${points}h0` }));
  }
  return el("section.card",
    el("div.row", el("h2", title), el("span.end"), lines.map((line) => el(`span.pill.${line.colour}`, `${line.name} ${count(line.values.at(-1) ?? 0)}`))),
    el("div.plot",
      el("div.values", [top, top / 2, 0].map((value) => el("span", compact.format(value)))), chart,
      el("div.times", [start, (start + end) / 2, end].map((time) => el("span", new Date(time).toLocaleTimeString("en-GB"))))));
}
