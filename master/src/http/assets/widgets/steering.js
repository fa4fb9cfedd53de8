// Making a change: its button, the question before it, the request, and the message after it.

import { ApiError } from "../api.js";
import { h, part, render } from "../dom.js";
import { refresh } from "../signals.js";

/** @import { Child } from "../dom.js" */

const TOAST_MS = 6000;
/** A change may put another button under the pointer, so none works until the user has had time to see that. */
const SETTLE_MS = 700;

const dialog = /** @type {HTMLDialogElement} */ (part("dialog"));
let toastTimer = 0;
let isSettling = false;

/** Whether a click is the second of a double click. @param {MouseEvent} event */
const isEcho = (event) => event.detail > 1;

/**
 * A button that stays focusable while it does not apply.
 * @param {string} label @param {boolean} applies @param {() => unknown} act
 */
export function button(label, applies, act) {
  const onclick = (/** @type {MouseEvent} */ event) => void (applies && !isSettling && !isEcho(event) && act());
  return h("button", { type: "button", "aria-disabled": !applies || isSettling, onclick }, label);
}

/** @param {string} message @param {string} state */
function toast(message, state) {
  clearTimeout(toastTimer);
  render(part("#toast"), h("div", { "data-state": state }, message));
  toastTimer = setTimeout(() => render(part("#toast"), null), TOAST_MS);
}

/** Says why a request failed. @param {unknown} error */
export function complain(error) {
  if (!(error instanceof ApiError)) throw error;
  toast(error.message, "failed");
}

/** Says how a change went. @param {Promise<unknown>} request @param {string | ((answer: any) => string)} report */
export async function change(request, report) {
  isSettling = true;
  await request.then((answer) => toast(typeof report === "string" ? report : report(answer), "succeeded"), complain);
  setTimeout(() => {
    isSettling = false;
    refresh();
  }, SETTLE_MS);
  refresh();
}

/** A question is about the page that it was asked on, and goes with it. */
export const dropQuestion = () => dialog.close();

/**
 * Asks before a change. Focus starts on the first field, whose text typing replaces, or else on the way out.
 * @param {string} question @param {Child} details @param {string} verb @param {(fields: FormData) => unknown} act
 */
export function ask(question, details, verb, act) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    dialog.close();
    act(new FormData(/** @type {HTMLFormElement} */ (event.target)));
  };
  // The question may have opened under the pointer.
  const onclick = (/** @type {MouseEvent} */ event) => void (isEcho(event) && event.preventDefault());
  const back = h("button", { type: "reset" }, "Go back");
  const buttons = h("div.row", h("span.spacer"), back, h("button.primary", verb));
  const handlers = { onsubmit, onclick, onreset: dropQuestion };
  dialog.replaceChildren();
  render(dialog, h("form", handlers, h("h2", { id: "question" }, question), details, buttons));
  dialog.showModal();
  dialog.querySelector("input")?.select();
}
