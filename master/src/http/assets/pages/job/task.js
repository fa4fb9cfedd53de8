// The chosen task: its attempts, and the output of one of them.

import { withQuery } from "../../address.js";
import { ApiError, apiUrl, get } from "../../api.js";
import { STATES, total } from "../../counts.js";
import { h } from "../../dom.js";
import { bytes, duration, elapsed, levelName, time } from "../../format.js";

import { badge, card, clipped, empty, facts } from "../../widgets/basics.js";
import { tabs } from "../../widgets/filters.js";
import { taskActions } from "./actions.js";

/** @import { Address } from "../../address.js" */
/** @import { Attempt, Counts, Group, Job, Task } from "../../types.js" */

const TAIL_BYTES = 64 * 1024;
const STREAMS = { stdout: "Standard output", stderr: "Standard error" };

/** How an attempt ended, in a few words. @param {Attempt} attempt */
export function result({ outcome, exit_code: code, signal }) {
  if (outcome !== "failed" && outcome !== "succeeded") return outcome ?? "";
  return signal !== null ? `signal ${signal}` : code !== null ? `exit code ${code}` : outcome;
}

/** The end of each stream that has anything in it. @param {Job} job @param {Task} task @param {Attempt} attempt */
async function output(job, task, attempt) {
  const path = `/jobs/${job.id}/logs`;
  const panes = Object.entries(STREAMS).map(async ([stream, title]) => {
    const query = { group: task.group, tasks: task.index, attempt: attempt.number, stream };
    const [whole, tail] = [apiUrl(path, query), { ...query, tail: TAIL_BYTES }];
    /** @type {string} */
    const text = await get(path, tail, attempt.ended_at ? 30_000 : 0);
    const cut = new Blob([text]).size >= TAIL_BYTES && h("span.muted", `The last ${bytes(TAIL_BYTES)}`);
    const head = h(
      "div.row",
      h("h3", title),
      h("span.spacer"),
      cut,
      h("a", { href: whole, target: "_blank" }, "Open all"),
    );
    const pane = h("pre.output", { follow: true, tabindex: 0, role: "region", "aria-label": title }, text);
    return text && h("div.stream", { key: whole }, head, pane);
  });
  const shown = (await Promise.all(panes)).filter(Boolean);
  return shown.length
    ? shown
    : h("p.muted", attempt.ended_at ? "The master has no output of this attempt." : "No output yet.");
}

/** @param {Address} address @param {Job} job @param {Task} task */
async function attemptView(address, job, task) {
  const latest = task.attempts.at(-1);
  if (!latest) return empty("It has not run", "Its attempts and their output appear here when it starts.");
  const attempt = task.attempts.find(({ number }) => number === address.count("attempt")) ?? latest;
  /** @type {[string, string][]} */
  const options = task.attempts.map((one) => [one === latest ? "" : String(one.number), `Attempt ${one.number}`]);
  return [
    options.length > 1 && tabs(address, "attempt", "Attempt", options),
    facts([
      ["Outcome", badge(attempt.outcome ?? "running")],
      ["Result", attempt.outcome && result(attempt) !== attempt.outcome ? result(attempt) : null],
      ["Node", clipped(attempt.node, withQuery("#/nodes", { find: `node=${attempt.node}` }))],
      ["Started", time(attempt.started_at)],
      ["Time", elapsed(attempt.started_at, attempt.ended_at)],
      ["Phase", attempt.phase === "running" ? null : attempt.phase],
      ["Peak memory", attempt.peak_mem === null ? null : bytes(attempt.peak_mem)],
      ["CPU time", attempt.cpu_seconds === null ? null : duration(attempt.cpu_seconds * 1000)],
      ["Quota", levelName(attempt.level)],
    ]),
    attempt.message && h("p.message", attempt.message),
    await output(job, task, attempt),
  ];
}

/** @param {Address} address @param {Job} job @param {Group} group */
export async function taskCard(address, job, group) {
  const index = address.query.task;
  // A lone task needs no choosing.
  if (!index && total(group.tasks) !== 1) {
    const failed =
      group.tasks.failed > 0 &&
      h("a", { href: address.with({ state: "failed", offset: null }) }, "List the failed tasks");
    return card(
      "Task",
      null,
      empty("Choose a task", ["Pick one in the grid or the list to see its attempts and output. ", failed]),
    );
  }
  /** @type {Task[]} */
  const [task] = await get(`/jobs/${job.id}/tasks`, { group: group.name, tasks: index, limit: 1 }).catch((error) => {
    if (error instanceof ApiError && [400, 404].includes(error.status)) return [];
    throw error;
  });
  if (!task) return card("Task", null, empty("No such task", `The group ${group.name} has no task ${index}.`));
  const counts = /** @type {Counts} */ (
    Object.fromEntries(STATES.map((state) => [state, Number(state === task.state)]))
  );
  const actions = taskActions(job, { group: group.name, tasks: String(task.index), succeeded: true }, counts, "task");
  const line = task.line !== null && h("pre.program", { "aria-label": "Input line" }, task.line);
  return card(
    `Task ${task.index}`,
    [badge(task.state), h("span.spacer"), actions],
    line,
    await attemptView(address, job, task),
  );
}
