// Describes markup as plain values, and patches the document to match, so that a refresh keeps focus, selection and
// scroll. Strings only ever become text nodes and attribute values.

import { printable } from "./format.js";

/**
 * Attributes, and four special kinds of entry: `key` identifies an element among its siblings, `css` holds style
 * properties, `on...` are event handlers, and `after` is called with the element each time that it is drawn.
 * @typedef {Record<string, any>} Properties
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {Child[]} Children
 */

const SVG_TAGS = new Set(["svg", "path"]);

export class View {
  /** @param {string} tag @param {Properties} properties @param {Children} children */
  constructor(tag, properties, children) {
    this.tag = tag;
    this.properties = properties;
    this.children = children;
  }
}

/**
 * An element, such as `h("a.button", {href}, "Open")`. The properties may be left out.
 * @param {string} selector @param {Properties | Child} [first] @param {Children} rest
 */
export function h(selector, first, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const isProperties = first?.constructor === Object;
  const properties = isProperties ? /** @type {Properties} */ (first) : {};
  const children = isProperties ? rest : [/** @type {Child} */ (first), ...rest];
  return new View(tag, { ...properties, class: classes.join(" ") || null }, children);
}

/** The one element of `index.html` that matches. @param {string} selector */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** What each node was last drawn from. @type {WeakMap<Node, {identity: string, properties: Properties}>} */
const drawn = new WeakMap();

/** Makes the children of `parent` match `content`. @param {Element} parent @param {Child} content */
export function render(parent, content) {
  const wanted = identify(content, "", new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  const hadFocus = parent !== document.activeElement && parent.contains(document.activeElement);
  for (const node of [...parent.childNodes]) {
    const identity = drawn.get(node)?.identity;
    if (identity && wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, view] of wanted) {
    const node = kept.get(identity) ?? create(view);
    // Moving an element drops its focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (view instanceof View) patchElement(/** @type {HTMLElement} */ (node), view);
    else patchText(/** @type {Text} */ (node), printable(view, parent.closest("pre") !== null));
    drawn.set(node, { identity, properties: view instanceof View ? view.properties : {} });
  }
  // When a focused cell goes, its grid keeps the focus.
  const heir = hadFocus && !parent.contains(document.activeElement) && parent.querySelector(':scope > [tabindex="0"]');
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Names each child by its key, or else by its place. Absent children keep their places, so their siblings survive.
 * @param {Child} child @param {string} place @param {Map<string, View | string>} found
 */
function identify(child, place, found) {
  if (Array.isArray(child)) child.forEach((inner, at) => identify(inner, `${place}.${at}`, found));
  else if (child instanceof View) found.set(`${child.tag} ${child.properties.key ?? place}`, child);
  else if (child || child === 0) found.set(`text ${place}`, String(child));
  return found;
}

/** @param {View | string} view */
function create(view) {
  if (!(view instanceof View)) return document.createTextNode("");
  if (SVG_TAGS.has(view.tag)) return document.createElementNS("http://www.w3.org/2000/svg", view.tag);
  return document.createElement(view.tag);
}

/** Leaves the unchanged start as it is, and with it any selection there. @param {Text} node @param {string} text */
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}

/** @param {HTMLElement} element @param {View} view */
function patchElement(element, { properties, children }) {
  const before = drawn.get(element)?.properties ?? {};
  render(element, children);
  for (const name in { ...before, ...properties }) {
    if (properties[name] !== before[name] || name === "value") setProperty(element, name, properties[name]);
  }
  properties.after?.(element);
}

/** @param {HTMLElement} element @param {string} name @param {any} value */
function setProperty(element, name, value) {
  if (name === "key" || name === "after") return;
  if (name === "css") {
    for (const property in value) element.style.setProperty(property, String(value[property]));
  } else if (name === "value") {
    if (element !== document.activeElement) Object.assign(element, { value });
  } else if (name.startsWith("on")) {
    Object.assign(element, { [name]: value });
  } else if (value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, printable(String(value)));
  }
}
