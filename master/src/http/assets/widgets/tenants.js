// A table of running attempts: those on a node, or those that hold a licence.

import { withQuery } from "../address.js";
import { h } from "../dom.js";
import { bytes, elapsed, plural, time } from "../format.js";
import { clipped } from "./basics.js";
import { nodeLink } from "./node.js";
import { paging, table } from "./table.js";

/** @import { Address } from "../address.js" */
/** @import { Tenant } from "../types.js" */
/** @typedef {import("./table.js").Column<Tenant>} Column */

const PAGE = 20;

/** Only a token that may read a job is told its tasks. @param {Tenant} tenant */
const task = ({ job, group, index, rank }) =>
  group === null
    ? h("span.muted", "–")
    : clipped(
        `${group} ${index}${rank === null ? "" : `, rank ${rank}`}`,
        withQuery(`#/jobs/${job}`, { group, task: index, rank }),
      );

/** @param {Tenant} tenant */
const booking = ({ cpus, mem, gpus }) =>
  [plural(cpus, "core"), mem > 0 && bytes(mem), gpus > 0 && plural(gpus, "GPU")].filter(Boolean).join(", ");

/** @type {Record<"booking" | "node", Column>} */
const EXTRAS = {
  booking: { title: "Booked", width: "16%", cell: booking },
  node: { title: "Node", width: "16%", cell: ({ node }) => clipped(node, nodeLink(node)) },
};

/**
 * @param {Address} address @param {Tenant[]} tenants @param {keyof EXTRAS} extra
 * @param {string} [choice] Which choice in the address pages through them.
 */
export function tenantTable(address, tenants, extra, choice) {
  const { start, end, links } = paging(address, tenants.length, PAGE, choice);
  /** @type {Column[]} */
  const columns = [
    { title: "Job", leads: true, cell: ({ job, name }) => clipped(`${job} ${name}`, `#/jobs/${job}`) },
    { title: "Task", width: "15%", cell: task },
    { title: "Account", width: "9%", cell: (it) => clipped(it.account) },
    { title: "User", width: "9%", cell: (it) => clipped(it.submitted_by) },
    EXTRAS[extra],
    { title: "Running for", width: "7rem", look: "number", cell: (it) => elapsed(it.started_at) },
    { title: "Ends by", width: "9rem", look: "number", cell: (it) => (it.ends_by ? time(it.ends_by) : "no limit") },
  ];
  return [table(columns, tenants.slice(start, end), (it) => tenants.indexOf(it)), links];
}
