// The small pieces that every page is made of.

import { h } from "../dom.js";
import { percent } from "../format.js";

/** @import { Child } from "../dom.js" */

/** @param {string} title @param {Child} summary @param {Child} [actions] */
export function heading(title, summary, actions) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", summary)), h("div.row", actions));
}

/**
 * The heading of one job or node.
 * @param {"Jobs" | "Nodes"} list @param {number | null} id @param {string} name @param {Child} state @param {Child} actions
 */
export function itemHeading(list, id, name, state, actions) {
  const trail = h("p.muted", h("a", { href: `#/${list.toLowerCase()}` }, list), id !== null && ` / ${id}`);
  const title = h("div.row.title", h("h1.clipped", { title: name }, name), state);
  return h("div.heading", h("div", trail, title), h("div.row", actions));
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export function card(title, aside, ...content) {
  return h("section.card", { "aria-label": title }, h("div.card-head", h("h2", title), h("div.row", aside)), content);
}

/**
 * Says why there is nothing to show, and what to do about it.
 * @param {string} title
 * @param {Child} advice
 * @param {string} [command]
 */
export function empty(title, advice, command) {
  return h("div.empty", h("strong", title), h("p.muted", advice), command && h("code.command", command));
}

/** A state or an outcome, in its colour. @param {string} state */
export const badge = (state) => h("span.badge", { "data-state": state }, state);

/** An entry of a legend. @param {string} colour A CSS colour. @param {Child[]} label */
export const swatch = (colour, ...label) => h("span.swatch", { css: { "--colour": colour } }, label);

/** @param {number} fraction @param {string} colour */
export function bar(fraction, colour = "var(--running)") {
  return h("div.bar", h("span", { css: { width: percent(fraction), background: colour } }));
}

/** A bar under its reading. @param {number} fraction @param {Child} reading @param {string} [colour] */
export const meter = (fraction, reading, colour) => h("div.meter", h("div", reading), bar(fraction, colour));

/**
 * Users' text. It wraps, since like names may differ anywhere, and is cut only after several lines.
 * @param {string} text @param {string} [href]
 */
export const clipped = (text, href) => h(href ? "a.clipped" : "span.clipped", { title: text, href }, text);

/** Labelled values in a row. @param {[string, Child][]} entries */
export function facts(entries) {
  return h(
    "dl.facts",
    entries.map(([name, value]) => value !== null && h("div", h("dt", name), h("dd", value))),
  );
}
