import { api, live } from "./api.js";
import { card, count, el } from "./dom.js";
import { bodyBytes, drawMessage } from "./messages.js";

/** @typedef {{spans?: object[], count: number}} Plan the dead letters that a redrive takes */

const maxFailures = 5;
const pauseMillis = 1000;

/**
 * Repeats one request until none of its dead letters remains. What went while an answer was lost counts as its own.
 * @type {(name: string, plan: Plan, show: (text: string) => void) => Promise<void>}
 */
async function redrive(name, plan, show) {
  for (let done = 0, remaining = plan.count, failures = 0; remaining > 0; ) {
    try {
      const step = await api(["consumer-groups", name, "redrive"], { body: plan });
      done += failures > 0 ? remaining - step.remaining : step.redriven;
      [remaining, failures] = [step.remaining, 0];
      const others = plan.count - remaining - done;
      show(`Redrove ${count(done)} of ${count(plan.count)}${others > 0 ? `; ${count(others)} went to another redrive or expired` : ""}.`);
    } catch (error) {
      show(`Redrove at least ${count(done)} of ${count(plan.count)}, and then: ${/** @type {Error} */ (error).message}`);
      if (++failures === maxFailures) return;
      await new Promise((resume) => setTimeout(resume, pauseMillis));
    }
  }
}

/** @type {(name: string) => HTMLElement} */
export function deadLetters(name) {
  /** @type {Plan} those that are shown */
  let shown = { count: 0 };
  let busy = false;
  const outcome = Object.assign(el("span.faint.end"), { role: "status" });
  const button = Object.assign(document.createElement("button"), { textContent: "Redrive", disabled: true });
  const offer = () => (button.disabled = busy || shown.count === 0);
  button.onclick = async () => {
    const plan = shown;
    if (!confirm(`Deliver ${count(plan.count)} dead letters to ${name} again?`)) return;
    busy = true;
    offer();
    await redrive(name, plan, (text) => (outcome.textContent = text));
    busy = false;
    offer();
  };
  const list = live(() => api(["consumer-groups", name, "dead-letters"], { query: { bodyBytes } }), ({ waiting, spans, messages }) => {
    shown = { spans, count: waiting };
    offer();
    const more = waiting - messages.length;
    return [...messages.map(drawMessage), ...(more > 0 || waiting === 0 ? [el("div.faint", more > 0 ? `and ${count(more)} later ones` : "None is waiting.")] : [])];
  });
  return card("", el("div.row", el("h2", "Dead letters"), outcome, button), list);
}
