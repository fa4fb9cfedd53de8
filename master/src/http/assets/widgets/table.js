// Tables, and the links that page through long ones.

import { h } from "../dom.js";
import { number } from "../format.js";

/** @import { Address } from "../address.js" */
/** @import { Child } from "../dom.js" */

/**
 * @template T
 * @typedef {{title: string, cell: (row: T) => Child, look?: "number", width?: string, minor?: true, leads?: true}} Column
 */

/**
 * Widths are fixed, so that columns stay put while their contents change. A narrow window hides `minor` ones.
 * On a phone each row is a block, which opens with the columns that lead.
 * @template T @param {Column<T>[]} columns @param {T[]} rows @param {(row: T) => string | number} key
 * @param {string | number} [chosen] The key of a row to mark.
 */
export function table(columns, rows, key, chosen) {
  /** @param {Column<T>} column */
  const classes = ({ look, minor, leads }) =>
    [look ?? "text", minor && "minor", leads && "leads"].filter(Boolean).join(".");
  const titles = columns.map((it) => h(`th.${classes(it)}`, { css: { width: it.width ?? "auto" } }, it.title));
  const body = rows.map((row) => {
    const cells = columns.map((column) => h(`td.${classes(column)}`, { "data-title": column.title }, column.cell(row)));
    return h("tr", { key: key(row), "aria-current": key(row) === chosen || null }, cells);
  });
  return h("div.table", h("table", h("thead", h("tr", titles)), h("tbody", body)));
}

/** @param {string} summary @param {[string, string | false][]} steps Each label, and its link if it leads anywhere. */
export function pager(summary, steps) {
  const links = steps.map(([label, href]) =>
    h("a.button", href ? { href } : { "aria-disabled": true, tabindex: -1 }, label),
  );
  return steps.some(([, href]) => href) && h("div.pager", h("span.muted", summary), links);
}

/**
 * The page of a list that a choice in the address names, kept within a list that has shrunk.
 * @param {Address} address @param {number} length @param {number} size @param {string} name
 */
export function paging(address, length, size, name = "offset") {
  const start = address.count(name) < length ? address.count(name) : Math.max(0, length - size);
  const end = Math.min(length, start + size);
  const links = pager(`${number(start + 1)}–${number(end)} of ${number(length)}`, [
    ["Previous", start > 0 && address.with({ [name]: Math.max(0, start - size) })],
    ["Next", end < length && address.with({ [name]: end })],
  ]);
  return { start, end, links };
}
