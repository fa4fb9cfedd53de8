// The chosen group: what it runs and needs, its grid, and a page of its tasks.

import { get } from "../../api.js";
import { STATES, total } from "../../counts.js";
import { h } from "../../dom.js";
import { bytes, duration, elapsed, number, plural } from "../../format.js";
import { badge, card, clipped, empty, facts } from "../../widgets/basics.js";
import { jump, tabs } from "../../widgets/filters.js";
import { paging, table } from "../../widgets/table.js";
import { bulkActions } from "./actions.js";
import { taskGrid } from "./grid.js";
import { inputOf, result, stateOf } from "./task.js";

/** @import { Address } from "../../address.js" */
/** @import { Attempt, Group, Job, Task } from "../../types.js" */

const PAGE = 10;

/** An argument as a shell would need it. @param {string} word */
const quoted = (word) => (/^[\w@%+=:,./{}-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {Group} group */
function needChips({ needs: { nodes, same, ...each }, launch, image, signal, grace_ms: grace }) {
  const { cpus, mem, max_mem: most, gpus, required, preferred, limits, provision, time_limit_ms: limit } = each;
  const texts = [
    typeof cpus === "object" ? plural(cpus.cores, "core") : { all: "a whole node", per_gpu: "cores per GPU" }[cpus],
    mem > 0 && bytes(mem) + (most ? `, up to ${bytes(most)}` : ""),
    gpus > 0 && plural(gpus, "GPU"),
    nodes !== undefined && nodes > 1 && `on each of ${nodes} nodes`,
    same && `same ${same}`,
    launch === "first" && "only rank 0 runs it",
    limit !== null && `at most ${duration(limit)}`,
    image && `image ${image}`,
    signal && `signal ${signal}`,
    grace !== null && `grace ${duration(grace)}`,
    ...required.map((selector) => `where ${selector}`),
    ...preferred.map((selector) => `prefer ${selector}`),
    ...limits.map((name) => `licence ${name}`),
    ...Object.entries(provision).map(([name, value]) => `provision ${name}=${value}`),
  ];
  return h(
    "div.chips",
    texts.map((text) => text && h("span.chip", { title: text }, text)),
  );
}

/** What its attempts used, beside what each books. @param {Group} group */
function usage({ used, needs }) {
  if (!used) return null;
  const cores = typeof needs.cpus === "object" ? number(needs.cpus.cores) : needs.cpus.replace("_", "-");
  const memory = needs.mem > 0 ? bytes(needs.mem) : "none";
  return [
    facts([
      ["Cores used", `${number(used.median_cpus)} median, ${number(used.highest_cpus)} highest, ${cores} booked`],
      ["Memory used", `${bytes(used.median_mem)} median, ${bytes(used.highest_mem)} highest, ${memory} booked`],
    ]),
    used.advice && h("p.muted", `Over ${plural(used.attempts, "attempt")}: ${used.advice}.`),
  ];
}

/** @param {Address} address @param {boolean} hasInputs @returns {import("../../widgets/table.js").Column<Task>[]} */
function columns(address, hasInputs) {
  /** @param {(attempt: Attempt) => string} text @returns {(task: Task) => import("../../dom.js").Child} */
  const latest = (text) => (task) => task.attempts.slice(-1).map((attempt) => clipped(text(attempt)));
  const trouble = latest((attempt) => (attempt.outcome === "succeeded" ? "" : result(attempt)));
  const state = (/** @type {Task} */ task) => [badge(stateOf(task)), h("small.muted", trouble(task))];
  return [
    {
      title: "Task",
      width: "5.25rem",
      leads: true,
      cell: ({ index }) => clipped(String(index), address.with({ task: index, attempt: null })),
    },
    ...(hasInputs ? [{ title: "Input", cell: (/** @type {Task} */ task) => clipped(inputOf(task) ?? "") }] : []),
    { title: "State", width: "7.5rem", leads: true, cell: state },
    { title: "Node", cell: latest((attempt) => attempt.nodes.join(", ")) },
    { title: "Tries", width: "3rem", look: "number", cell: (task) => task.attempts.length || "" },
    {
      title: "Time",
      width: "5.25rem",
      look: "number",
      cell: latest((attempt) => elapsed(attempt.started_at, attempt.ended_at)),
    },
  ];
}

/** @param {Address} address @param {Job} job @param {Group} group */
async function taskList(address, job, group) {
  const state = STATES.find((state) => state === address.query.state);
  const { start, links } = paging(address, state ? group.tasks[state] : total(group.tasks), PAGE);
  /** @type {Task[]} */
  const tasks = await get(`/jobs/${job.id}/tasks`, { group: group.name, state, offset: start, limit: PAGE });
  const offered = STATES.filter((one) => group.tasks[one] > 0 || one === state);
  /** @type {[string, string][]} */
  const options = offered.map((state) => [state, `${number(group.tasks[state])} ${state}`]);

  return [
    tabs(address, "state", "Task state", [["", "All"], ...options]),
    tasks.length
      ? [table(columns(address, tasks.some(inputOf)), tasks, ({ index }) => String(index), address.query.task), links]
      : empty(state ? `No task is ${state}` : "This group has no tasks", null),
  ];
}

/** @param {Address} address @param {Job} job @param {Group} group */
export async function groupCard(address, job, group) {
  const [grid, list] = await Promise.all([taskGrid(address, job, group), taskList(address, job, group)]);
  const actions = job.groups?.length !== 1 && bulkActions(job, group);
  const command = group.command.length
    ? h("pre.program", group.command.map(quoted).join(" "))
    : h("p.muted", "These tasks run no program: they only hold their resources.");
  const toTask = total(group.tasks) > PAGE && jump("Go to task", (task) => address.with({ task, attempt: null }));
  const needs = h("div.card-head", needChips(group), toTask);
  const skipped = group.skipped_because && h("p.muted", `Skipped: ${group.skipped_because}`);
  return () => card(`Group ${group.name}`, actions, command, needs, skipped, usage(group), grid(), list);
}
