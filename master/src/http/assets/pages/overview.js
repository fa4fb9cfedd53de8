// The overview: totals, use and queue over time, the nodes' load, and the newest unfinished jobs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { elapsed, number, percent, plural, share, sum } from "../format.js";
import { timesLeft } from "../pace.js";
import { bar, card, empty, heading } from "../widgets/basics.js";
import { chart } from "../widgets/chart.js";
import { tabs } from "../widgets/filters.js";
import { MEASURES, heatMap } from "../widgets/heat_map.js";
import { jobTable } from "../widgets/job_table.js";
import { TROUBLES, has, isConnected } from "../widgets/node.js";
import { loadTimeline, spanTabs } from "../widgets/time_span.js";
import { ACTIVE, NO_JOBS_COMMAND } from "./jobs.js";
import { loadNodes, noNodes } from "./nodes.js";

/** @import { Address } from "../address.js" */
/** @import { Child } from "../dom.js" */
/** @import { ClusterNode, Job, Me, Page, Status } from "../types.js" */
/** @import { Series } from "../widgets/chart.js" */

const JOBS_SHOWN = 8;
/** @type {Series} */
const BOOKED = { name: "booked", colour: "var(--running)", of: (sample) => sample.cpus_used };
/** @type {Series} */
const OFFERED = { name: "offered", colour: "var(--muted)", of: (sample) => sample.cpus };
/** @type {Series[]} */
const QUEUE = [
  { name: "waiting for a node", colour: "var(--amber)", of: (sample) => sample.waiting },
  { name: "paused", colour: "var(--skipped)", of: (sample) => sample.paused },
  { name: "blocked", colour: "var(--cancelled)", of: (sample) => sample.blocked },
];

/** @param {string} href @param {string} name @param {string} value @param {Child} note @param {Child} [more] */
function tile(href, name, value, note, more) {
  return h("a.card.tile", { href }, h("span.muted", name), h("b", value), h("span.muted", note), more);
}

/** @param {Status} status @param {ClusterNode[]} nodes */
function tiles(status, nodes) {
  const connected = nodes.filter(isConnected);
  const [gpus, gpusUsed] = [sum(connected, (node) => node.gpus), sum(connected, (node) => node.gpus_used)];
  const troubles = TROUBLES.map((state) => ({ state, count: nodes.filter((node) => has(node, state)).length }))
    .filter(({ count }) => count > 0)
    .map(({ state, count }) => `${number(count)} ${state}`);
  /** @param {string} name @param {number} used @param {number} all */
  const use = (name, used, all) =>
    tile("#/nodes", name, percent(share(used, all)), `${number(used)} of ${number(all)}`, bar(share(used, all)));
  const active = `#/jobs?state=${ACTIVE}`;
  const paused = status.paused > 0 ? `, ${number(status.paused)} paused` : "";
  return h(
    "div.tiles",
    use("Cores booked", status.cpus_used, status.cpus),
    gpus > 0 && use("GPUs booked", gpusUsed, gpus),
    tile(active, "Tasks running", number(status.running), plural(status.jobs, "unfinished job")),
    tile(active, "Tasks waiting", number(status.waiting), `and ${number(status.blocked)} blocked${paused}`),
    tile(
      "#/nodes",
      "Nodes connected",
      number(status.nodes),
      troubles.join(", ") || (nodes.length ? "all up" : "none yet"),
    ),
  );
}

/** @param {Address} address @param {Me} me @param {Status} status @returns {Promise<Page>} */
export async function overviewPage(address, me, status) {
  const [samples, nodes, jobs] = await Promise.all([
    loadTimeline(address),
    loadNodes(),
    /** @type {Promise<Job[]>} */ (get("/jobs", { state: ACTIVE, limit: JOBS_SHOWN })),
  ]);
  const left = await timesLeft(jobs, me);
  const summary = `Policy ${status.policy} · version ${status.version} · up ${elapsed(status.started_at)}`;
  const measures = tabs(
    address,
    "heat",
    "Shade by",
    Object.entries(MEASURES).map(([key, { name }]) => [key, name]),
  );
  // On a new master, what to do next matters more than two flat lines.
  const isNew = nodes.length === 0 && samples.every((sample) => sample.cpus + sum(QUEUE, ({ of }) => of(sample)) === 0);
  const draw = () => [
    heading("Overview", summary, !isNew && spanTabs(address)),
    tiles(status, nodes),
    !isNew &&
      h(
        "div.columns",
        card("Cores", null, chart("Cores booked over time", samples, [BOOKED], OFFERED)),
        card("Queue", null, chart("Queued tasks over time", samples, QUEUE)),
      ),
    nodes.length ? card("Nodes", measures, heatMap(nodes, address.query.heat ?? "")) : card("Nodes", null, noNodes()),
    card(
      "Unfinished jobs",
      h("a", { href: "#/jobs" }, "All jobs"),
      jobs.length
        ? jobTable(jobs, left)
        : empty("Nothing to do", "Jobs appear here while they wait or run.", NO_JOBS_COMMAND),
    ),
  ];
  return { title: "Overview", draw };
}
