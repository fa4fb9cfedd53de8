// One node: what runs there, whose it is and for how long, and when a drain would end.

import { withQuery } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, duration, number, plural, time } from "../format.js";
import { card, clipped, empty, facts, itemHeading } from "../widgets/basics.js";
import { booked, labelChips, measured, nodeActions, pairs, standing } from "../widgets/node.js";
import { tenantTable } from "../widgets/tenants.js";

/** @import { Address } from "../address.js" */
/** @import { Me, NodeDetail, Page } from "../types.js" */

/** When the last task will have ended, going by time limits. @param {NodeDetail} node */
function drainEnd({ attempts, drained_by: end }) {
  if (attempts.length === 0) return "Now: nothing runs here";
  if (end) return `By ${time(end)}, in ${duration(Date.parse(end) - Date.now())}`;
  return `Unknown: ${plural(attempts.filter((attempt) => !attempt.ends_by).length, "task")} without a time limit`;
}

/** @param {Address} address @param {Me} me @returns {Promise<Page>} */
export async function nodePage(address, me) {
  /** @type {NodeDetail} */
  const node = await get(address.path);
  const figures = facts([
    ["Cores booked", booked(node.cpus_used, node.cpus, number)],
    ["Memory booked", booked(node.mem_used, node.mem, bytes)],
    ["GPUs booked", node.gpus > 0 ? booked(node.gpus_used, node.gpus, number) : null],
    ["Measured use", measured(node)],
    ["Address", node.address && clipped(node.address)],
    ["Version", clipped(node.version)],
    [node.drained ? "The drain ends" : "A drain would end", drainEnd(node)],
    ["Drained for", node.drain_reason],
  ]);
  const draw = () => [
    itemHeading("Nodes", null, node.name, standing(node), me.role === "admin" && nodeActions(node)),
    h("section.card.summary", { "aria-label": "Summary" }, figures, labelChips(node, pairs(node.labels))),
    card(
      "Running here",
      h("a", { href: withQuery("#/jobs", { node: node.name }) }, "Jobs that ran here"),
      node.attempts.length ? tenantTable(address, node.attempts, "booking") : empty("Nothing runs here", null),
    ),
  ];
  return { title: node.name, draw };
}
