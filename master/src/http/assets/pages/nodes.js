// The list of nodes, with their load and labels, and the buttons that drain them.

import { get } from "../api.js";
import { h } from "../dom.js";
import { byName, bytes, number, plural, share } from "../format.js";
import { clipped, empty, heading } from "../widgets/basics.js";
import { menu, search, tabs } from "../widgets/filters.js";
import {
  booked,
  has,
  isConnected,
  labelChips,
  measured,
  nodeActions,
  nodeLink,
  pairs,
  standing,
} from "../widgets/node.js";
import { poolCard } from "../widgets/pools.js";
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
  {
    key: "free",
    name: "Most free cores first",
    first: (node) => (node.state === "up" ? node.cpus - node.cpus_used : -1),
  },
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

/**
 * A word with `=` must be a whole label. Any other may be part of one, but not of the key of a common label.
 * @param {string} pair @param {string} word
 */
function fits(pair, word) {
  const [text, [key]] = [pair.toLowerCase(), pair.split("=")];
  if (/=./.test(word)) return text === word;
  return (COMMON_LABELS.includes(key) && !word.endsWith("=") ? text.slice(key.length + 1) : text).includes(word);
}

/** @param {ClusterNode} node @param {string[]} words */
function matches(node, words) {
  const texts = pairs({ ...node.provisioned, ...node.labels, node: node.name });
  return words.every((word) => texts.some((pair) => fits(pair, word)));
}

/** @param {ClusterNode} node @param {string[]} words */
function labels(node, words) {
  const shown = pairs(node.labels).filter((pair) => {
    const [key] = pair.split("=");
    return !COMMON_LABELS.includes(key) || (key !== "node" && words.some((word) => fits(pair, word)));
  });
  return labelChips(node, shown);
}

/** @param {Me} me @param {string[]} words @returns {Column[]} */
function columns(me, words) {
  /** @type {Column} */
  const actions = { title: "Action", width: "6.75rem", leads: true, cell: (node) => h("div.row", nodeActions(node)) };
  /** @param {ClusterNode} node */
  const state = (node) => [standing(node), node.drain_reason && h("div.muted", clipped(node.drain_reason))];
  return [
    { title: "Name", width: "16%", leads: true, cell: ({ name }) => clipped(name, nodeLink(name)) },
    { title: "State", width: "8.5rem", cell: state },
    { title: "Tasks", width: "3.75rem", cell: (node) => number(node.running) },
    { title: "Cores booked", width: "9%", cell: (node) => booked(node.cpus_used, node.cpus, number) },
    { title: "Memory booked", width: "12%", cell: (node) => booked(node.mem_used, node.mem, bytes) },
    { title: "GPUs booked", width: "8%", cell: (node) => booked(node.gpus_used, node.gpus, number) },
    { title: "Measured use", width: "12%", cell: measured },
    { title: "Version", width: "5rem", minor: true, cell: (node) => clipped(node.version) },
    { title: "Labels", cell: (node) => labels(node, words) },
    ...(me.role === "admin" ? [actions] : []),
  ];
}

/** @param {Address} address @param {ClusterNode[]} nodes Those that the search finds. */
function filters(address, nodes) {
  /** @type {[string, string][]} */
  const states = ["up", "draining", "drained", "flagged", "unreachable", "gone"].map((state) => {
    const count = nodes.filter((node) => has(node, state)).length;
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
  /** @type {[ClusterNode[], import("../types.js").Pool[]]} */
  const [nodes, pools] = await Promise.all([loadNodes(), get("/pools")]);
  const { state, find = "", order } = address.query;
  const words = find.toLowerCase().match(/[^\s,]+/g) ?? [];
  const { first } = ORDERS.find(({ key }) => key === order) ?? ORDERS[0];
  const matching = nodes.filter((node) => matches(node, words));
  const found = matching.filter((node) => !state || has(node, state));
  if (order) found.sort((a, b) => Number(isConnected(b)) - Number(isConnected(a)) || first(b) - first(a));
  const { start, end, links } = paging(address, found.length, PAGE);
  const list = found.length
    ? [table(columns(me, words), found.slice(start, end), (node) => node.name), links]
    : empty("No node matches", h("a", { href: "#/nodes" }, "Show all nodes"));
  const summary = `${number(status.nodes)} connected · ${number(status.cpus_used)} of ${plural(status.cpus, "core")} booked`;
  const content = h("section.card", nodes.length ? [filters(address, matching), list] : noNodes());
  return { title: "Nodes", draw: () => [heading("Nodes", summary), pools.map(poolCard), content] };
}
