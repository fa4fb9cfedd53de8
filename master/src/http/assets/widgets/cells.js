// A grid of coloured links. It is one stop for Tab, and the arrow keys move within it.

import { h } from "../dom.js";
import { redraw } from "../signals.js";

/**
 * @typedef {{label: string, href: string, fill: string, text?: import("../dom.js").Child, state?: string, chosen?: boolean}} Cell
 */

/** @param {KeyboardEvent} event */
function move(event) {
  const grid = /** @type {HTMLElement} */ (event.currentTarget);
  const cells = [...grid.querySelectorAll("a")];
  const at = cells.findIndex((cell) => cell === event.target);
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const steps = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -columns,
    ArrowDown: columns,
    Home: -at,
    End: cells.length - 1 - at,
  };
  if (!(event.key in steps) || event.altKey || event.metaKey) return;
  event.preventDefault();
  cells[at + steps[/** @type {keyof steps} */ (event.key)]]?.focus();
  redraw();
}

/**
 * @param {string} label @param {Cell[]} cells @param {string} look A class that sets the size of the cells.
 * @param {Record<string, number>} [css]
 */
export function cellGrid(label, cells, look, css) {
  const focused = document.activeElement?.closest(".cell");
  const place = focused ? Number(focused.getAttribute("data-place")) : cells.findIndex((cell) => cell.chosen);
  const stop = Math.max(0, Math.min(cells.length - 1, place));
  const links = cells.map(({ label, href, fill, text, state, chosen }, at) => {
    const properties = { href, tabindex: at === stop ? 0 : -1, css: { background: fill }, "data-place": at };
    return h(
      "a.cell",
      { ...properties, "aria-label": label, "aria-current": chosen || null, "data-state": state },
      text,
    );
  });
  return h(`div.cells.${look}`, { role: "group", "aria-label": label, onkeydown: move, css }, links);
}
