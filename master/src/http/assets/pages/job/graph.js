// A job's groups: a graph of their dependencies, or a table if there are too many to draw.

import { withQuery } from "../../address.js";
import { tally } from "../../counts.js";
import { h } from "../../dom.js";
import { card, clipped } from "../../widgets/basics.js";
import { progress } from "../../widgets/progress.js";
import { paging, table } from "../../widgets/table.js";

/** @import { Address } from "../../address.js" */
/** @import { Group } from "../../types.js" */
/** @typedef {{name: string, group?: Group, column: number, row: number}} Box A group, or an earlier job. */

const MOST_BOXES = 24;
const PAGE = 10;
const [WIDTH, HEIGHT, COLUMN, ROW] = [176, 72, 220, 88];
/** The kinds of dependency, each with the class of its arrows and its name. */
const KINDS = /** @type {const} */ ([
  ["after", "all", "after all"],
  ["after_each", "each", "task by task"],
  ["after_any", "any", "however it ends"],
  ["after_start", "any", "once it has started"],
  ["after_failure", "failure", "only if it fails"],
]);

/** @param {Group} group */
export const upstream = (group) => KINDS.flatMap(([kind]) => group[kind]);

/** Those that need a look first: failed, running, waiting, and then the rest. @param {Group[]} groups */
export function byUrgency(groups) {
  const rank = (/** @type {Group} */ { tasks }) => [tasks.failed, tasks.running, tasks.waiting, 1].findIndex(Boolean);
  return [...groups].sort((a, b) => rank(a) - rank(b));
}

/** The boxes that have been scrolled into view. @type {WeakSet<HTMLElement>} */
const revealed = new WeakSet();

/** @param {HTMLElement} box */
function reveal(box) {
  const scroller = box.closest(".scroller");
  if (!scroller || revealed.has(box)) return;
  revealed.add(box);
  const [left, top] = [box.offsetLeft + COLUMN - scroller.clientWidth, box.offsetTop + ROW - scroller.clientHeight];
  scroller.scrollTo(Math.max(scroller.scrollLeft, left), Math.max(scroller.scrollTop, top));
}

/** Puts each group one column to the right of the last thing that it waits for. @param {Group[]} groups */
function layOut(groups) {
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  /** @param {string} name @param {string[]} trail @returns {Box} */
  const place = (name, trail) => {
    const known = boxes.get(name);
    if (known) return known;
    const group = groups.find((group) => group.name === name);
    // Groups form no cycles, but one may have the name of a job's id.
    const before = (group ? upstream(group) : []).filter((other) => !trail.includes(other));
    const column = Math.max(-1, ...before.map((other) => place(other, [...trail, other]).column)) + 1;
    const box = { name, group, column, row: [...boxes.values()].filter((box) => box.column === column).length };
    boxes.set(name, box);
    return box;
  };
  groups.forEach(({ name }) => place(name, [name]));
  return [...boxes.values()];
}

/**
 * An arrow. Where a box is in its way, it runs in the gap between rows.
 * @param {Box} from
 * @param {Box} to
 * @param {Box[]} boxes
 */
function arrow(from, to, boxes) {
  const isBarred = boxes.some((box) => box.row === from.row && box.column > from.column && box.column < to.column);
  const [x1, y1] = [from.column * COLUMN + WIDTH, from.row * ROW + HEIGHT / 2];
  const [x2, y2] = [to.column * COLUMN - 2, to.row * ROW + HEIGHT / 2];
  const [gap, lane] = [COLUMN - WIDTH, from.row * ROW + (HEIGHT + ROW) / 2];
  /** @param {number} x @param {number} fromY @param {number} toY */
  const bend = (x, fromY, toY) => `C${x + gap / 2},${fromY} ${x + gap / 3},${toY} ${x + gap - 8},${toY}`;
  const route = `${isBarred ? bend(x1, y1, lane) : ""}H${x2 - gap}${bend(x2 - gap, isBarred ? lane : y1, y2)}`;
  const look = KINDS.find(([kind]) => to.group?.[kind].includes(from.name))?.[1];
  return [h(`path.${look}`, { d: `M${x1},${y1}${route}` }), h("path.head", { d: `M${x2},${y2}l-7,-4v8z` })];
}

/** @param {Box[]} boxes @param {Group | undefined} chosen @param {(group: Group) => string} link */
function graph(boxes, chosen, link) {
  const arrows = boxes.map((to) =>
    boxes.filter((from) => to.group && upstream(to.group).includes(from.name)).map((from) => arrow(from, to, boxes)),
  );
  const links = boxes.map(({ name, group, column, row }) => {
    const css = { left: `${column * COLUMN}px`, top: `${row * ROW}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    if (!group)
      return h(
        "a.box.earlier",
        { css, href: `#/jobs/${name}` },
        h("b", `Job ${name}`),
        h("span.muted", "an earlier job"),
      );
    const properties = {
      css,
      href: link(group),
      "aria-current": group === chosen,
      after: group === chosen ? reveal : null,
    };
    return h("a.box", properties, h("b", clipped(name)), h("span.muted", tally(group.tasks)), progress(group.tasks));
  });
  const width = `${Math.max(...boxes.map((box) => box.column)) * COLUMN + WIDTH}px`;
  const height = `${Math.max(...boxes.map((box) => box.row)) * ROW + HEIGHT}px`;
  return h(
    "div.scroller",
    h("div.graph", { css: { width, height } }, h("svg", { "aria-hidden": true }, arrows), links),
  );
}

/** @param {Address} address @param {Group[]} groups @param {Group} [chosen] */
export function groupsCard(address, groups, chosen) {
  const link = (/** @type {Group} */ { name }) =>
    withQuery(`#${address.path}`, { group: name, groups: address.query.groups });
  if (groups.length <= MOST_BOXES && new Set(groups.flatMap(upstream)).size <= MOST_BOXES) {
    const key = h(
      "div.legend",
      KINDS.map(
        ([kind, look, name]) =>
          groups.some((group) => group[kind].length) && h("span.row", h(`span.stroke.${look}`), name),
      ),
    );
    return card("Groups", key, graph(layOut(groups), chosen, link));
  }
  const { start, end, links } = paging(address, groups.length, PAGE, "groups");
  /** @type {import("../../widgets/table.js").Column<Group>[]} */
  const columns = [
    { title: "Group", leads: true, cell: (group) => clipped(group.name, link(group)) },
    { title: "Waits for", cell: (group) => clipped(upstream(group).slice(0, MOST_BOXES).join(", ")) },
    { title: "Tasks run", cell: (group) => h("div.meter", h("div", tally(group.tasks)), progress(group.tasks)) },
  ];
  return card(
    "Groups",
    h("span.muted", "Failed, running and waiting ones first"),
    table(columns, byUrgency(groups).slice(start, end), ({ name }) => name, chosen?.name),
    links,
  );
}
