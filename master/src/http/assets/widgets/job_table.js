// The table of jobs on the overview and the jobs page.

import { tally } from "../counts.js";
import { h } from "../dom.js";
import { elapsed, number, time } from "../format.js";
import { badge, clipped } from "./basics.js";
import { progress } from "./progress.js";
import { table } from "./table.js";

/** @import { Job } from "../types.js" */

/** @param {Job} job */
function done({ tasks }) {
  const failures = tasks.failed > 0 && h("span.bad", `${number(tasks.failed)} failed`);
  const reading = h("div", h("span", tally(tasks)), failures);
  return h("div.meter", reading, progress(tasks));
}

/** @type {import("./table.js").Column<Job>[]} */
const COLUMNS = [
  { title: "Id", width: "5rem", cell: (job) => h("span.muted", job.id) },
  { title: "Name", leads: true, cell: (job) => clipped(job.name || `Job ${job.id}`, `#/jobs/${job.id}`) },
  { title: "Account", width: "8%", cell: (job) => clipped(job.account) },
  { title: "User", width: "8%", cell: (job) => clipped(job.submitted_by) },
  { title: "State", width: "7.5rem", leads: true, cell: (job) => badge(job.state) },
  { title: "Tasks run", width: "15%", cell: done },
  {
    title: "Running",
    width: "4.5rem",
    look: "number",
    cell: (job) => (job.finished_at ? "" : number(job.tasks.running)),
  },
  { title: "Priority", width: "5.5rem", look: "number", minor: true, cell: (job) => clipped(String(job.priority)) },
  { title: "Submitted", width: "7.5rem", look: "number", cell: (job) => time(job.submitted_at) },
  {
    title: "Elapsed",
    width: "5.5rem",
    look: "number",
    cell: (job) => elapsed(job.submitted_at, job.finished_at),
  },
];

/** @param {Job[]} jobs @param {Map<number, string>} timesLeft */
export function jobTable(jobs, timesLeft) {
  const cell = (/** @type {Job} */ job) => timesLeft.get(job.id) ?? h("span.muted", "–");
  return table([...COLUMNS, { title: "Time left", width: "6.5rem", look: "number", cell }], jobs, (job) => job.id);
}
