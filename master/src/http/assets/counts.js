// Arithmetic on tasks counted by state.

import { number, sum } from "./format.js";

/** @import { Counts, TaskState } from "./types.js" */

/** In the order that a progress bar fills. @type {TaskState[]} */
export const STATES = ["succeeded", "waived", "failed", "skipped", "cancelled", "running", "waiting", "blocked"];

/** @param {Counts} counts */
export const total = (counts) => sum(STATES, (state) => counts[state]);

/** @param {Counts} counts */
export const unfinished = (counts) => counts.blocked + counts.waiting + counts.running;

/** The states that some task is in. @param {Counts} counts */
export const present = (counts) => STATES.filter((state) => counts[state] > 0);

/** Such as "3 succeeded, 1 failed". @param {Counts} counts */
export function inWords(counts) {
  const parts = present(counts).map((state) => `${number(counts[state])} ${state}`);
  return parts.join(", ") || "no tasks";
}

/** Tasks that ran to their end. Skipped and cancelled ones are no progress. @param {Counts} counts */
export const ran = (counts) => counts.succeeded + counts.failed + counts.waived;

/** Such as "3 / 10". @param {Counts} counts */
export const tally = (counts) => `${number(ran(counts))} / ${number(total(counts))}`;
