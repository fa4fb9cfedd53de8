// The bar above every page: navigation and its shortcuts, the theme, signing out, and warnings about the master.

import { signOut } from "../api.js";
import { h, part } from "../dom.js";
import { time } from "../format.js";
import { redraw } from "../signals.js";
import { change } from "./steering.js";

/** @import { Me, Status } from "../types.js" */
/** @typedef {{me: Me | null, status: Status | null, heardAt: number | null, lost: boolean}} Standing */

const SECTIONS = [
  { name: "Overview", path: "/" },
  { name: "Jobs", path: "/jobs" },
  { name: "Nodes", path: "/nodes" },
  { name: "Accounts", path: "/accounts" },
];
const THEMES = ["auto", "light", "dark"];

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "auto";

function nextTheme() {
  root.dataset.theme = THEMES[(THEMES.indexOf(root.dataset.theme ?? "") + 1) % THEMES.length];
  localStorage.setItem("theme", root.dataset.theme);
  redraw();
}

/** @param {string} path @param {Standing} standing */
export function topBar(path, standing) {
  const { me, status, lost } = standing;
  const current = `/${path.split("/")[1]}`;
  const links = SECTIONS.map(({ name, path }, at) =>
    h("a", { href: `#${path}`, "aria-current": path === current ? "page" : null, "aria-keyshortcuts": at + 1 }, name),
  );
  return [
    h(
      "header",
      h("button.skip", { onclick: () => part("main").focus() }, "Skip to the page"),
      h("span.brand", h("img", { src: "/assets/icon.svg", alt: "" }), "Allot"),
      me && h("nav", { "aria-label": "Pages" }, links),
      h("span.spacer"),
      status && h("span.pulse", { "data-state": lost ? "failed" : "up" }, lost ? "Offline" : "Live"),
      me && h("span.muted.who", { title: `Signed in with the ${me.role} token ${me.name}` }, me.name),
      h("button.quiet", { onclick: nextTheme }, `Theme: ${root.dataset.theme}`),
      me && h("button.quiet", { onclick: () => change(signOut(), "Signed out.") }, "Sign out"),
    ),
    warning(standing),
  ];
}

/** @param {Standing} standing */
function warning({ lost, heardAt, status }) {
  /** @param {string} headline @param {string} detail */
  const banner = (headline, detail) => h("div.banner", { role: "alert" }, h("strong", headline), " ", detail);
  if (lost) {
    const age = heardAt ? `What you see is from ${time(heardAt)}. ` : "";
    return banner("Lost the master.", `${age}Trying again every few seconds.`);
  }
  return status?.store_error && banner("The master cannot write to its store.", status.store_error);
}

/** The digits open the pages, and `/` goes to the page's search field. */
export function listenForShortcuts() {
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).closest("input, select, dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const section = SECTIONS[Number(event.key) - 1];
    const search = event.key === "/" && document.querySelector("main input");
    if (section) location.hash = section.path;
    if (search instanceof HTMLElement) {
      event.preventDefault();
      search.focus();
    }
  });
}
