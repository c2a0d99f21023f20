import { api, live } from "./api.js";
import { card, count, el, link, table } from "./dom.js";
import { plot } from "./plot.js";

/**
 * @typedef {{node: string, role: string, term: number, caughtUp: boolean, appliedIndex: number, error?: string,
 *   catchUp?: {doneBytes: number, totalBytes: number}}} Replica
 * @typedef {{from?: string, to?: string, reason: string}} Move
 * @typedef {{name: string, leader: string, replicas: Replica[], survives: number, fatalZone?: string, move?: Move}} Group
 * @typedef {{name: string, state: string, zone?: string, holds?: string[], leads?: string[], bytes: number, error?: string,
 *   dissents?: {setting: string, node: string, cluster: string}[]}} Member
 * @typedef {{clusterName: string, node: string, nodes: Member[], groups: Group[], metadata?: Group, paused?: boolean}} Status
 * @typedef {{time: string, storedPerSecond: number, consumedPerSecond: number, lag: number}} Sample
 */

/** @returns {HTMLElement[]} */
export function overview() {
  return [
    live(() => api(["status"]), drawStatus),
    live(() => api(["history"]), drawHistory),
    live(() => api(["consumer-groups"]), drawAttention),
  ];
}

/** A cluster with more groups than this shows only those that have trouble or move. */
const maxCards = 12;

/** @type {(group: Group) => boolean} */
const isCalm = (group) => Boolean(group.leader) && !group.move && group.replicas.every((replica) => replica.caughtUp);

/** @type {(status: Status) => HTMLElement[]} */
function drawStatus(status) {
  const groups = status.groups.concat(status.metadata ?? []);
  const shown = status.groups.length > maxCards ? groups.filter((group) => !isCalm(group)) : groups;
  const unwell = status.nodes.filter((node) => node.state !== "ready");
  const [colour, verdict] = groups.some((group) => !group.leader) ? ["bad", "no leader"] : unwell.length > 0 ? ["warn", "degraded"] : ["good", "healthy"];
  return [
    el("div.row", el("h1", status.clusterName), el(`span.pill.${colour}`, verdict),
      el("span.faint.end", `${status.nodes.length - unwell.length} of ${status.nodes.length} nodes ready, as ${status.node} sees it`)),
    ...unwell.map((node) => el("div.notice.warn", `${node.name}: ${node.state}`, node.error && el("span.faint", ` (${node.error})`))),
    ...status.nodes.flatMap((node) => (node.dissents ?? []).map((d) =>
      el("div.notice.warn", `${node.name}: --${d.setting} is ${d.node} here, and ${d.cluster} in the cluster`))),
    ...(status.paused ? [el("div.notice.warn", "Moves are paused, also those that would heal the cluster. Run: raftmq cluster resume")] : []),
    el("div.columns", shown.map(drawGroup)),
    card("Nodes", table(status.nodes, {
      Node: (node) => node.name, Zone: (node) => node.zone, State: (node) => node.state,
      Groups: (node) => node.holds?.length ?? 0, Leads: (node) => node.leads?.length ?? 0, "Stored MiB": (node) => node.bytes / 2 ** 20,
    }, ""), shown.length < groups.length && el("p.faint", `${groups.length - shown.length} groups are well, and are not shown.`)),
  ];
}

/** @type {(move: Move) => string} */
const describeMove = ({ from, to, reason }) => `${from && to ? `moving from ${from} to ${to}` : to ? `adding ${to}` : `leaving ${from}`}: ${reason}`;

/** @type {(group: Group) => HTMLElement} */
function drawGroup(group) {
  const furthest = Math.max(1, ...group.replicas.map((replica) => replica.appliedIndex));
  return card("",
    el("div.row", el("h2", group.name),
      el(`span.pill.${group.survives > 0 ? "faint" : "warn"}`, `can lose ${group.survives}`, group.fatalZone && `, but not zone ${group.fatalZone}`),
      el("span.faint.end", `term ${Math.max(...group.replicas.map((replica) => replica.term))}`)),
    group.move && el("div.faint", describeMove(group.move)),
    group.replicas.map((replica) => {
      const down = replica.role === "unreachable" || Boolean(replica.error);
      const colour = down ? "bad" : replica.node === group.leader ? "accent" : replica.caughtUp ? "second" : "warn";
      const share = replica.catchUp ? replica.catchUp.doneBytes / replica.catchUp.totalBytes : replica.appliedIndex / furthest;
      const filled = el("div");
      filled.style.width = `${100 * share}%`;
      const progress = down ? "" : replica.catchUp ? `copying, ${Math.floor(100 * share)}%` : count(replica.appliedIndex);
      return el("div.replica", el("span", replica.node), el(`span.pill.${colour}`, replica.role), el(`div.bar.${colour}`, filled),
        Object.assign(el("span.faint", progress), { title: "Raft entries applied" }));
    }));
}

/** @type {(samples: Sample[]) => HTMLElement[]} */
function drawHistory(samples) {
  const times = samples.map((sample) => Date.parse(sample.time));
  return [el("div.columns",
    plot("Messages a second", times, [
      { name: "stored", colour: "accent", values: samples.map((sample) => sample.storedPerSecond) },
      { name: "delivered", colour: "second", values: samples.map((sample) => sample.consumedPerSecond) },
    ]),
    plot("Consumer lag", times, [{ name: "waiting", colour: "third", values: samples.map((sample) => sample.lag) }]))];
}

/** @type {(groups: import("./groups.js").ConsumerGroup[]) => HTMLElement[]} */
function drawAttention(groups) {
  return [card("Needs attention", table(groups.filter((group) => group.warnings.length > 0).sort((a, b) => b.lag - a.lag), {
    "Consumer group": (group) => link(group.name, "groups", group.name),
    Members: (group) => group.members,
    Lag: (group) => group.lag,
    Warnings: (group) => group.warnings.map((warning) => el("div.warn", warning)),
  }, "No consumer group has a warning."))];
}
