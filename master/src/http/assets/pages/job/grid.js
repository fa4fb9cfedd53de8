// The grid of a group's task states. A cell of a large group sums up many tasks, and opens into a grid of them.

import { get } from "../../api.js";
import { inWords, present } from "../../counts.js";
import { h } from "../../dom.js";
import { number, sum } from "../../format.js";
import { cellGrid } from "../../widgets/cells.js";

/** @import { Address } from "../../address.js" */
/** @import { Counts, Grid, GridCell, Group, Job } from "../../types.js" */

const MOST_CELLS = 400;
const MOST_NUMBERED = 100;
/** One failed or running task among thousands still gets this much of its cell. */
const LEAST_SHARE = 0.3;

/** Bands of colour, one for each state in a cell. @param {Counts} counts @param {number} count */
function fill(counts, count) {
  const bands = present(counts).map((state) => {
    const least = state === "failed" || state === "running" ? LEAST_SHARE : 0;
    return { state, size: Math.max(least, counts[state] / count) };
  });
  const edge = (/** @type {number} */ at) =>
    (100 * sum(bands.slice(0, at), ({ size }) => size)) / sum(bands, ({ size }) => size);
  return `linear-gradient(to top, ${bands.map(({ state }, at) => `var(--${state}) ${edge(at)}% ${edge(at + 1)}%`)})`;
}

/**
 * The ranges of positions that the user has zoomed through, such as `0-2500`.
 * @param {Address} address
 * @returns {string[]}
 */
const zooms = (address) => address.query.zoom?.match(/\d+-\d+/g) ?? [];

/** @param {Address} address @param {GridCell} cell @param {boolean} isNumbered */
function cellOf(address, { position, count, first_index: first, last_index: last, tasks, stopping }, isNumbered) {
  const look =
    stopping === count
      ? { fill: "var(--draining)", state: "stopping" }
      : { fill: fill(tasks, count), state: present(tasks)[0] };
  if (count > 1) {
    const zoom = [...zooms(address), `${position}-${position + count}`].join(" ");
    const href = address.with({ zoom, offset: position, state: null });
    const ending = stopping > 0 ? ` (${number(stopping)} stopping)` : "";
    return { ...look, href, label: `Tasks ${first} to ${last}: ${inWords(tasks)}${ending}` };
  }
  const [href, chosen] = [address.with({ task: first, attempt: null }), address.query.task === String(first)];
  return { ...look, href, chosen, label: `Task ${first}: ${look.state}`, text: isNumbered && String(first) };
}

/** @param {Address} address @param {Job} job @param {Group} group */
export async function taskGrid(address, job, group) {
  const [from, to] = zooms(address).at(-1)?.split("-") ?? [];
  /** @type {Grid} */
  const { cells } = await get(`/jobs/${job.id}/grid`, { group: group.name, from, to, cells: MOST_CELLS });
  const each = Math.max(...cells.map(({ count }) => count));
  const isNumbered =
    each === 1 && cells.length <= MOST_NUMBERED && cells.every((cell) => String(cell.first_index).length < 5);
  const out = address.with({ zoom: zooms(address).slice(0, -1).join(" "), offset: null });
  const caption = h(
    "div.legend",
    from && cells.length > 0 && h("span", `Tasks ${cells[0].first_index} to ${cells[cells.length - 1].last_index}`),
    each > 1 && h("span", `A cell holds up to ${number(each)} tasks: choose one to zoom in`),
    from && h("a", { href: out }, "Zoom out"),
  );
  const looks = cells.map((cell) => cellOf(address, cell, isNumbered));
  return () => [cellGrid("Task states", looks, isNumbered ? "numbered" : "plain"), caption];
}
