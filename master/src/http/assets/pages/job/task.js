// The chosen task: its attempts, and the output of one of them.

import { ApiError, get, refusal } from "../../api.js";
import { total } from "../../counts.js";
import { h } from "../../dom.js";
import { bytes, duration, elapsed, levelName, time } from "../../format.js";
import { badge, card, clipped, empty, facts } from "../../widgets/basics.js";
import { menu, tabs } from "../../widgets/filters.js";
import { nodeLink } from "../../widgets/node.js";
import { taskActions } from "./actions.js";
import { files } from "./files.js";
import { output } from "./output.js";

/** @import { Address } from "../../address.js" */
/** @import { Attempt, Group, Job, Task } from "../../types.js" */

/** The task that was last brought into view. @type {string | undefined} */
let revealed;

/** On a narrow screen a task is shown below the list that it was chosen from. @param {string} [index] */
const reveal = (index) => (/** @type {HTMLElement} */ heading) => {
  if (index && index !== revealed && matchMedia("(width < 1080px)").matches) heading.scrollIntoView();
  revealed = index;
};

/** How an attempt ended, in a few words. @param {Attempt} attempt */
export function result({ outcome, exit_code: code, signal }) {
  if (outcome !== "failed" && outcome !== "succeeded") return outcome ?? "";
  return signal !== null ? `signal ${signal}` : code !== null ? `exit code ${code}` : outcome;
}

/** A task's state, in which one that was told to end differs from one that runs on. @param {Task} task */
export const stateOf = ({ state, attempts }) =>
  state === "running" && attempts.at(-1)?.phase === "stopping" ? "stopping" : state;

/** What sets a task apart from the others of its group. @param {Task} task */
export function inputOf({ line, frames, values }) {
  if (values)
    return Object.entries(values)
      .map(([name, value]) => `${name}=${value}`)
      .join(" ");
  return frames ? `frames ${frames}` : line;
}

/** @param {Address} address @param {Job} job @param {Group} group @param {Task} task */
async function attemptView(address, job, group, task) {
  const latest = task.attempts.at(-1);
  if (!latest) return () => empty("It has not run", "Its attempts and their output appear here when it starts.");
  const attempt = task.attempts.find(({ number }) => number === address.count("attempt")) ?? latest;
  /** @type {[string, string][]} */
  const options = task.attempts.map((one) => [one === latest ? "" : String(one.number), `Attempt ${one.number}`]);
  /** @type {[string, string][]} */
  const members = attempt.nodes.map((node, rank) => [rank ? String(rank) : "", `Rank ${rank} on ${node}`]);
  const rank = Math.min(address.count("rank"), members.length - 1);
  const [streams, left] = await Promise.all([output(job, task, attempt, rank), files(job, group, task, attempt, rank)]);
  return () => [
    options.length > 1 && tabs(address, "attempt", "Attempt", options),
    facts([
      ["Outcome", badge(attempt.outcome ?? stateOf(task))],
      ["Result", attempt.outcome && result(attempt) !== attempt.outcome ? result(attempt) : null],
      ["Nodes", members.length > 1 ? clipped(attempt.nodes.join(", ")) : null],
      [members.length > 1 ? `Rank ${rank}` : "Node", clipped(attempt.nodes[rank], nodeLink(attempt.nodes[rank]))],
      ["Started", time(attempt.started_at)],
      ["Time", elapsed(attempt.started_at, attempt.ended_at)],
      ["Phase", attempt.phase === stateOf(task) ? null : attempt.phase],
      ["Peak memory", attempt.peak_mem === null ? null : bytes(attempt.peak_mem)],
      ["CPU time", attempt.cpu_seconds === null ? null : duration(attempt.cpu_seconds * 1000)],
      ["Quota", levelName(attempt.level)],
    ]),
    attempt.message && h("p.message", attempt.message),
    members.length > 1 && h("div.row", menu(address, "rank", "Member", members)),
    left(),
    streams(),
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
    const advice = ["Pick one in the grid or the list to see its attempts and output. ", failed];
    return () => card("Task", null, empty("Choose a task", advice));
  }
  /** @type {Task[] | ApiError} */
  const found = await get(`/jobs/${job.id}/tasks`, { group: group.name, tasks: index, limit: 1 }).catch(refusal);
  const [task] = found instanceof ApiError ? [] : found;
  if (!task) return () => card("Task", null, empty("No such task", `The group ${group.name} has no task ${index}.`));
  const input = inputOf(task) && h("pre.program", { "aria-label": "Input" }, inputOf(task));
  const attempt = await attemptView(address, job, group, task);
  const aside = [badge(stateOf(task)), h("span.spacer", { after: reveal(index) }), taskActions(job, task)];
  return () => card(`Task ${task.index}`, aside, input, attempt());
}
