// What the pages about nodes share: a node's link, state, load, labels and buttons.

import { post } from "../api.js";
import { h } from "../dom.js";
import { bytes, percent, share } from "../format.js";
import { badge, meter } from "./basics.js";
import { ask, button, change } from "./steering.js";

/** @import { ClusterNode } from "../types.js" */

/** @param {string} name */
const pathOf = (name) => `/nodes/${encodeURIComponent(name)}`;

/** @param {string} name */
export const nodeLink = (name) => `#${pathOf(name)}`;

/** @param {ClusterNode} node */
export const isConnected = ({ state }) => state === "up" || state === "draining";

/** What can keep a node from work, worst first. */
export const TROUBLES = ["unreachable", "flagged", "draining", "gone", "drained"];

/** A node's state, in which one that was drained and then stopped differs from one that died. @param {ClusterNode} node */
export const stateOf = ({ state, drained }) => (state === "gone" && drained ? "drained" : state);

/** @param {ClusterNode} node @param {string} trouble */
export const has = (node, trouble) => (trouble === "flagged" ? node.flagged : stateOf(node) === trouble);

/** @param {ClusterNode} node */
export const standing = (node) => [
  badge(stateOf(node)),
  node.flagged && h("div.bad", { title: "It keeps failing tasks that succeed elsewhere" }, "fails tasks"),
];

/** @param {number} used @param {number} all @param {(amount: number) => string} unit */
export const booked = (used, all, unit) =>
  all > 0 ? meter(share(used, all), `${unit(used)} / ${unit(all)}`) : h("span.muted", "–");

/** @param {ClusterNode} node */
export function measured(node) {
  if (!isConnected(node)) return h("span.muted", "–");
  const load = share(node.cpu_usage, 100);
  return meter(load, [h("span", `${percent(load)} CPU`), h("span.muted", bytes(node.mem_usage))], "var(--waived)");
}

/** @param {Record<string, string>} labels */
export const pairs = (labels) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/** @param {ClusterNode} node @param {string[]} shown Some of its labels. */
export const labelChips = (node, shown) =>
  h(
    "div.chips",
    shown.map((pair) => h("span.chip", pair)),
    pairs(node.provisioned).map((pair) => h("span.chip.dashed", { title: "Provisioned" }, pair)),
  );

/** @param {ClusterNode} node */
export function nodeActions(node) {
  const { name, state, drained, flagged } = node;
  const path = pathOf(name);
  const drain = () =>
    ask(
      `Drain ${name}?`,
      [h("p", "It gets no new tasks. Running ones carry on."), h("label", "Reason", h("input", { name: "reason" }))],
      "Drain node",
      (fields) => change(post(`${path}/drain`, { reason: fields.get("reason") || null }), `${name} gets no new tasks.`),
    );
  const resumed = isConnected(node) ? `${name} gets tasks again.` : `${name} gets tasks again when it is back.`;
  const warnings = [
    h("p", "It is taken off the list."),
    state === "unreachable" && h("p", "Its tasks run elsewhere at once. If it is still running them, they run twice."),
    drained && h("p", "Its drain is dropped too: if its worker comes back, it gets tasks."),
  ];
  const forget = () =>
    ask(`Forget ${name}?`, warnings, "Forget node", () => change(post(`${path}/forget`), `Forgot ${name}.`));
  return [
    (drained || flagged) && button("Resume", true, () => change(post(`${path}/resume`), resumed)),
    state === "up" && button("Drain", true, drain),
    !isConnected(node) && button("Forget", true, forget),
  ];
}
