// The list of nodes, with their load and labels, and the buttons that drain them.

import { get } from "../api.js";
import { h } from "../dom.js";
import { byName, bytes, number, percent, plural, share } from "../format.js";
import { badge, button, clipped, empty, heading, meter } from "../widgets/basics.js";
import { menu, search, tabs } from "../widgets/filters.js";
import { ask, change } from "../widgets/steering.js";
import { paging, table } from "../widgets/table.js";

/** @import { Address } from "../address.js" */
/** @import { ClusterNode, Me, Page, Status } from "../types.js" */
/** @typedef {import("../widgets/table.js").Column<ClusterNode>} Column */

const PAGE = 50;
/** Every node has these, so they are shown only when a search names them. */
const COMMON_LABELS = ["node", "hostname", "os", "arch"];
/** @type {{key: string, name: string, first: (node: ClusterNode) => number}[]} */
const ORDERS = [
  { key: "", name: "By name", first: () => 0 },
  { key: "booked", name: "Most booked first", first: (node) => share(node.cpus_used, node.cpus) },
  { key: "free", name: "Most free cores first", first: (node) => node.cpus - node.cpus_used },
  { key: "cpu", name: "Highest CPU use first", first: (node) => node.cpu_usage },
  { key: "gpus", name: "Most GPUs first", first: (node) => node.gpus },
];

/** How long a list of nodes will do: a longer one costs the master more. */
let keepMs = 0;

/** Every node, in the order of their names. */
export async function loadNodes() {
  /** @type {ClusterNode[]} */
  const nodes = await get("/nodes", {}, keepMs);
  keepMs = 1000 + nodes.length;
  return nodes.sort((a, b) => byName(a.name, b.name));
}

export const noNodes = () =>
  empty("No nodes yet", "Start a worker on each machine that should run tasks.", "allot worker");

/** @param {Record<string, string>} labels */
const pairs = (labels) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/**
 * A word with `=` must be a whole label; any other may be part of one.
 * @param {ClusterNode} node
 * @param {string[]} words
 */
function matches(node, words) {
  const texts = pairs({ ...node.provisioned, ...node.labels, node: node.name }).map((text) => text.toLowerCase());
  return words.every((word) => texts.some((text) => (/=./.test(word) ? text === word : text.includes(word))));
}

/** @param {ClusterNode} node @param {string[]} words */
function labels(node, words) {
  const shown = pairs(node.labels).filter((pair) => {
    const [key] = pair.split("=");
    return !COMMON_LABELS.includes(key) || (key !== "node" && words.some((word) => pair.toLowerCase().includes(word)));
  });
  return h(
    "div.chips",
    shown.map((pair) => h("span.chip", { title: pair }, pair)),
    pairs(node.provisioned).map((pair) => h("span.chip.dashed", { title: `Provisioned: ${pair}` }, pair)),
  );
}

/** @param {ClusterNode} node */
function action({ name, state }) {
  /** @param {string} verb @param {string} report */
  const send = (verb, report) => () => change(`/nodes/${encodeURIComponent(name)}/${verb}`, {}, () => report);
  if (state === "up") return button("Drain", true, send("drain", `${name} gets no new tasks.`));
  if (state === "draining") return button("Resume", true, send("resume", `${name} gets tasks again.`));
  const warning = h("p", "Its tasks will run elsewhere at once. If the machine is still running them, they run twice.");
  return button("Forget", true, () =>
    ask(`Forget ${name}?`, warning, "Forget node", send("forget", `Forgot ${name}.`)),
  );
}

/** @param {Me} me @param {string[]} words @returns {Column[]} */
function columns(me, words) {
  const flag = h("div.bad", { title: "It keeps failing tasks that succeed elsewhere" }, "fails tasks");
  /** @param {number} used @param {number} all @param {(amount: number) => string} unit */
  const booked = (used, all, unit) =>
    all > 0 ? meter(share(used, all), `${unit(used)} / ${unit(all)}`) : h("span.muted", "–");
  /** @type {Column} */
  const actions = { title: "Action", width: "6.75rem", look: "number", cell: action };
  return [
    {
      title: "Name",
      width: "11%",
      cell: (node) => h("b", { title: pairs(node.labels).join(", ") }, clipped(node.name)),
    },
    { title: "State", width: "8.5rem", cell: (node) => [badge(node.state), node.flagged && flag] },
    { title: "Tasks", width: "4.5rem", cell: (node) => number(node.running) },
    { title: "Cores booked", width: "10%", cell: (node) => booked(node.cpus_used, node.cpus, number) },
    { title: "Memory booked", width: "13%", cell: (node) => booked(node.mem_used, node.mem, bytes) },
    { title: "GPUs booked", width: "9%", cell: (node) => booked(node.gpus_used, node.gpus, number) },
    { title: "Measured use", width: "13%", cell: measured },
    { title: "Version", width: "5rem", cell: (node) => clipped(node.version) },
    { title: "Labels", cell: (node) => labels(node, words) },
    ...(me.role === "admin" ? [actions] : []),
  ];
}

/** @param {ClusterNode} node */
function measured(node) {
  if (node.state === "gone" || node.state === "unreachable") return h("span.muted", "–");
  const load = share(node.cpu_usage, 100);
  return meter(load, [h("span", `${percent(load)} CPU`), h("span.muted", bytes(node.mem_usage))], "var(--waived)");
}

/** @param {Address} address @param {ClusterNode[]} nodes */
function filters(address, nodes) {
  /** @type {[string, string][]} */
  const states = ["up", "draining", "unreachable", "gone"].map((state) => {
    const count = nodes.filter((node) => node.state === state).length;
    return [state, `${state[0].toUpperCase()}${state.slice(1)} ${number(count)}`];
  });
  const orders = menu(
    address,
    "order",
    "Order",
    ORDERS.map(({ key, name }) => [key, name]),
  );
  return h(
    "div.card-head",
    tabs(address, "state", "State", [["", "All"], ...states]),
    h("div.row", orders, search(address, "find", "Find by name or label")),
  );
}

/** @param {Address} address @param {Me} me @param {Status} status @returns {Promise<Page>} */
export async function nodesPage(address, me, status) {
  const nodes = await loadNodes();
  const { state, find = "", order } = address.query;
  const words = find.toLowerCase().match(/[^\s,]+/g) ?? [];
  const { first } = ORDERS.find(({ key }) => key === order) ?? ORDERS[0];
  const found = nodes.filter((node) => (!state || node.state === state) && (!find || matches(node, words)));
  found.sort((a, b) => first(b) - first(a));
  const { start, end, links } = paging(address, found.length, PAGE);
  const list = found.length
    ? [table(columns(me, words), found.slice(start, end), (node) => node.name), links]
    : empty("No node matches", h("a", { href: "#/nodes" }, "Show all nodes"));
  const summary = `${number(status.nodes)} connected · ${number(status.cpus_used)} of ${plural(status.cpus, "core")} booked`;
  const content = h("section.card", nodes.length ? [filters(address, nodes), list] : noNodes());
  return { title: "Nodes", draw: () => [heading("Nodes", summary), content] };
}
