// Controls that change one choice in the address. Each goes back to the first page of its list.

import { h } from "../dom.js";

/** @import { Address } from "../address.js" */
/** @import { Child } from "../dom.js" */

const FIRST_PAGE = { offset: null, before: null, newer: null };

/** @param {Event} event */
const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * A row of links, of which one is chosen.
 * @param {Address} address
 * @param {string} name
 * @param {string} label
 * @param {[string, Child][]} options
 */
export function tabs(address, name, label, options) {
  const links = options.map(([value, text]) => {
    const link = () => address.with({ ...FIRST_PAGE, [name]: value });
    const onclick = (/** @type {Event} */ event) =>
      /** @type {Element} */ (event.currentTarget).setAttribute("href", link());
    return h("a", { key: value, href: link(), onclick, "aria-current": value === (address.query[name] ?? "") }, text);
  });
  return h("div.tabs", { role: "group", "aria-label": label }, links);
}

/** @param {Address} address @param {string} name @param {string} label @param {[string, string][]} options */
export function menu(address, name, label, options) {
  const onchange = (/** @type {Event} */ event) => address.replace({ ...FIRST_PAGE, [name]: valueOf(event) });
  const items = options.map(([value, text]) => h("option", { key: value, value }, text));
  return h("select", { "aria-label": label, value: address.query[name] ?? "", onchange }, items);
}

/** Filters as the user types. @param {Address} address @param {string} name @param {string} label */
export function search(address, name, label) {
  const oninput = (/** @type {Event} */ event) => address.replace({ ...FIRST_PAGE, [name]: valueOf(event) });
  return h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: address.query[name] ?? "",
    oninput,
  });
}

/**
 * Goes to the thing with the number that the user enters.
 * @param {string} label
 * @param {(number: number) => string} link
 */
export function jump(label, link) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    location.hash = link(Number(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("number")));
  };
  const field = { name: "number", type: "number", required: "", "aria-label": label, placeholder: label };
  return h("form", { onsubmit }, h("input.short", field));
}
