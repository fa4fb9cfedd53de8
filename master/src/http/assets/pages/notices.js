// The pages that have no data: loading, signed out, a used link, and a refused request.

import { h } from "../dom.js";
import { empty } from "../widgets/basics.js";

/** @import { Address } from "../address.js" */
/** @import { Me, Page } from "../types.js" */

/** @returns {Page} */
export const loadingPage = () => ({ title: "Loading", draw: () => h("p.empty.muted", "Waiting for the master…") });

const USED = "That link was used already, or is more than five minutes old.";

/** @param {string} message @param {string} title @returns {Page} */
export function problemPage(message, title = "Nothing to show") {
  const back = h("a.button", { href: "#/" }, "Go to the overview");
  return { title, draw: () => h("div.card.notice", empty(title, message), back) };
}

/** @param {Address} _address @param {Me} me */
export const usedLinkPage = (_address, me) => problemPage(USED, `This browser is signed in as ${me.name}`);

/** @param {boolean} cameByUsedLink @returns {Page} */
export function signedOutPage(cameByUsedLink) {
  const draw = () =>
    h(
      "div.card.notice",
      h("h1", "Sign in from a terminal"),
      cameByUsedLink && h("p.message", USED),
      h("p", "Run this on the master's machine, and open the link that it prints:"),
      h("code.command", "allot dashboard"),
      h("p", "On another machine, name your access file:"),
      h("code.command", "allot --access FILE dashboard"),
      h("p.muted", "A link works once. This tab carries on by itself when you have signed in."),
    );
  return { title: "Signed out", draw };
}
