// Nodes as cells, shaded by load. In a large cluster a cell stands for several neighbours.

import { withQuery } from "../address.js";
import { h } from "../dom.js";
import { number, percent, plural, share, sum } from "../format.js";
import { swatch } from "./basics.js";
import { cellGrid } from "./cells.js";
import { TROUBLES, has, nodeLink } from "./node.js";

/** @import { ClusterNode } from "../types.js" */

const MOST_CELLS = 600;
const MOST_NAMED = 48;

/**
 * What can shade the map: a name, and how much of how much a node uses.
 * @type {Record<string, {name: string, of: (node: ClusterNode) => number[]}>}
 */
export const MEASURES = {
  "": { name: "Cores booked", of: (node) => [node.cpus_used, node.cpus] },
  cpu: { name: "CPU measured", of: (node) => [node.cpu_usage, 100] },
  mem: { name: "Memory booked", of: (node) => [node.mem_used, node.mem] },
  gpu: { name: "GPUs booked", of: (node) => [node.gpus_used, node.gpus] },
};

/**
 * @param {ClusterNode[]} nodes
 * @param {number} offset Their place in the list of nodes.
 * @param {(typeof MEASURES)[string]} measure
 */
function cell(nodes, offset, measure) {
  const [used, offered] = [0, 1].map((at) => sum(nodes, (node) => measure.of(node)[at]));
  const [first, last, load] = [nodes[0], nodes[nodes.length - 1], share(used, offered)];
  const trouble = TROUBLES.find((trouble) => nodes.some((node) => has(node, trouble)));
  const reading = offered > 0 && !nodes.every((node) => node.state === "gone") ? percent(load) : "–";
  const affected = nodes.filter((node) => trouble && has(node, trouble)).length;
  const details = [
    `${measure.name} ${reading}`,
    `${plural(
      sum(nodes, (node) => node.running),
      "task",
    )} running`,
    trouble && (first === last ? trouble : `${number(affected)} ${trouble}`),
  ];
  return {
    label: `${first.name}${first === last ? "" : ` to ${last.name}`}: ${details.filter(Boolean).join(", ")}`,
    href: first === last ? nodeLink(first.name) : withQuery("#/nodes", { offset }),
    fill: `color-mix(in srgb, var(--heat) ${percent(load)}, var(--track))`,
    state: trouble,
    text: [h("span.clipped", first.name), h("b", reading)],
  };
}

/** @param {ClusterNode[]} nodes In the order of their names. @param {string} measureName */
export function heatMap(nodes, measureName) {
  const measure = Object.hasOwn(MEASURES, measureName) ? MEASURES[measureName] : MEASURES[""];
  const each = Math.ceil(nodes.length / MOST_CELLS);
  const isNamed = nodes.length <= MOST_NAMED;
  const cells = Array.from({ length: Math.ceil(nodes.length / each) }, (_, at) => {
    const made = cell(nodes.slice(at * each, (at + 1) * each), at * each, measure);
    return { ...made, text: isNamed && made.text };
  });
  const letters = Math.max(...nodes.map((node) => node.name.length));
  const troubles = TROUBLES.filter((state) => cells.some((cell) => cell.state === state));
  return [
    cellGrid("Nodes by load", cells, isNamed ? "heat.named" : "heat", { "--letters": letters }),
    h(
      "div.legend",
      h("span.row", "0%", h("span.ramp"), "100%"),
      troubles.map((state) => swatch(`var(--${state})`, state)),
      each > 1 && h("span", `A cell stands for ${each} nodes`),
    ),
  ];
}
