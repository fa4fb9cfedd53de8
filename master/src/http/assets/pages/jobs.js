// The list of jobs, newest first. The master searches and pages it, so its length does not matter.

import { ApiError, get, refusal } from "../api.js";
import { h } from "../dom.js";
import { number, plural } from "../format.js";
import { timesLeft } from "../pace.js";
import { empty, heading } from "../widgets/basics.js";
import { jump, menu, search, tabs } from "../widgets/filters.js";
import { jobTable } from "../widgets/job_table.js";
import { pager } from "../widgets/table.js";

/** @import { Address } from "../address.js" */
/** @import { Child } from "../dom.js" */
/** @import { Account, Job, Me, Page, Status } from "../types.js" */

export const ACTIVE = "running,waiting,paused";
export const NO_JOBS_COMMAND = "allot submit --array 1-100 -- echo task {task}";
const PAGE = 50;
/** @type {[string, string][]} */
const STATES = [
  ["", "All"],
  [ACTIVE, "Unfinished"],
  ["running", "Running"],
  ["waiting", "Waiting"],
  ["paused", "Paused"],
  ["failed", "Failed"],
  ["succeeded", "Succeeded"],
  ["cancelled", "Cancelled"],
];

/** The search's fields, named as the API names them. @type {[string, string][]} */
const FIELDS = [
  ["name", "Name contains"],
  ["user", "Submitted by"],
  ["node", "Ran on node"],
  ["since", "Since: 2h or a date"],
  ["until", "Until: 2h or a date"],
];
const FILTERS = ["state", "account", "mine", "before", ...FIELDS.map(([name]) => name)];

/**
 * The links to other pages. `newer` in the address holds where those before this one began.
 * @param {Address} address @param {Job[]} jobs @param {boolean} hasOlder
 */
function pages(address, jobs, hasOlder) {
  const { before, newer } = address.query;
  const [trail, last] = [newer?.split(" ") ?? [], jobs[jobs.length - 1].id];
  return pager(`Jobs ${jobs[0].id} to ${last}`, [
    ["Newest", Boolean(before) && address.with({ before: null, newer: null })],
    ["Newer", Boolean(before) && address.with({ before: trail.at(-1), newer: trail.slice(0, -1).join(" ") })],
    ["Older", hasOlder && address.with({ before: last, newer: before && [...trail, before].join(" ") })],
  ]);
}

/** @param {Address} address @param {Me} me */
async function loadList(address, me) {
  const query = Object.fromEntries(FILTERS.map((name) => [name, address.query[name]?.trim()]));
  const showAll = h("a", { href: "#/jobs" }, "Show all jobs");
  /** @type {Job[] | ApiError} */
  const found = await get("/jobs", { ...query, limit: PAGE + 1 }).catch(refusal);
  if (found instanceof ApiError) return empty("The search is not understood", [found.message, " ", showAll]);
  const jobs = found.slice(0, PAGE);
  if (jobs.length > 0) return [jobTable(jobs, await timesLeft(jobs, me)), pages(address, jobs, found.length > PAGE)];
  if (Object.values(query).some(Boolean)) return empty("No job matches", showAll);
  return empty("No jobs yet", "Submit one from a terminal, and it appears here.", NO_JOBS_COMMAND);
}

/** @param {Address} address @param {Me} me @param {Status} status @returns {Promise<Page>} */
export async function jobsPage(address, me, status) {
  /** @type {[Child, Account[]]} */
  const [list, accounts] = await Promise.all([loadList(address, me), get("/accounts", {}, 30_000)]);
  const summary = `${number(status.jobs)} unfinished · ${plural(status.running, "task")} running · ${number(status.waiting)} waiting`;
  /** @type {[string, string][]} */
  const names = accounts.map(({ name }) => [name, name]);
  const filters = [
    h(
      "div.card-head",
      tabs(address, "state", "State", STATES),
      tabs(address, "mine", "Whose", [
        ["", "Everyone's"],
        ["true", "Mine"],
      ]),
    ),
    h(
      "div.row.search",
      FIELDS.map(([name, label]) => search(address, name, label)),
      menu(address, "account", "Account", [["", "All accounts"], ...names]),
      jump("Go to job", (id) => `#/jobs/${id}`),
    ),
  ];
  return { title: "Jobs", draw: () => [heading("Jobs", summary), h("section.card", filters, list)] };
}
