// The buttons that steer a job, a group or one task.

import { get, post } from "../../api.js";
import { unfinished } from "../../counts.js";
import { h } from "../../dom.js";
import { number, plural, sum } from "../../format.js";
import { ask, button, change, complain } from "../../widgets/steering.js";

/** @import { Group, Job, Range, Task, TaskState } from "../../types.js" */
/** @typedef {{group?: string, tasks?: string, succeeded?: boolean}} Selection */

const PRIORITY = { name: "priority", type: "number", required: "", min: -(2 ** 31), max: 2 ** 31 - 1 };
const SIGNAL = { name: "signal", required: "", value: "USR1", autocomplete: "off" };
const DONE = { retry: "Retrying", waive: "Waived", cancel: "Cancelled", requeue: "Requeued" };

/** @param {Job} job */
const jobName = ({ id, name }) => (name ? `job ${id} (${name})` : `job ${id}`);

/** @param {Range[]} ranges */
const count = (ranges) => sum(ranges, (range) => range.count);

/** @param {Job} job @param {keyof DONE} verb @param {Selection[]} selections */
function steer(job, verb, selections) {
  const send = async () => {
    let total = 0;
    for (const { group, tasks, succeeded } of selections) {
      total += (await post(`/jobs/${job.id}/${verb}`, { group, tasks, succeeded })).tasks;
    }
    return total;
  };
  change(send(), (total) => `${DONE[verb]} ${plural(total, "task")}.`);
}

/**
 * Finds out which tasks are in some states now, so that a question can count them and its answer concern only those.
 * @param {Job} job @param {Group | undefined} group @param {TaskState[]} states
 * @param {(ranges: Range[][]) => void} use Gets each state's, unless the user has left the page.
 */
function pin(job, group, states, use) {
  const { hash } = location;
  const found = Promise.all(states.map((state) => get(`/jobs/${job.id}/ranges`, { group: group?.name, state })));
  found.then((ranges) => location.hash === hash && use(ranges), complain);
}

/** @param {Job} job @param {string} target @param {Range[][]} ranges The failed tasks, and the cancelled ones. */
function askToRetry(job, target, [failed, cancelled]) {
  const [first, noun] = failed.length ? [failed, "failed task"] : [cancelled, "cancelled task"];
  const more = `Also retry ${plural(count(cancelled), "cancelled task")}`;
  const details = [
    h("p", "What was skipped because of them runs afterwards."),
    first === failed && cancelled.length > 0 && h("label.tick", h("input", { type: "checkbox", name: "more" }), more),
  ];
  ask(`Retry ${plural(count(first), noun)} of ${target}?`, details, "Retry", (fields) =>
    steer(job, "retry", fields.has("more") ? [...failed, ...cancelled] : first),
  );
}

/** @param {Job} job @param {string} what @param {Selection[]} selections */
function askToWaive(job, what, selections) {
  const details = h("p", "The failure is written off, and whatever depends on it runs anyway.");
  ask(`Waive ${what}?`, details, "Waive", () => steer(job, "waive", selections));
}

/**
 * Signal and requeue, which are offered only while something runs.
 * @param {Job} job @param {string} what @param {Selection} selection
 */
function runningActions(job, what, selection) {
  const field = () => h("label", "For all processes, or as main:USR1 for the first.", h("input", SIGNAL));
  const signal = () =>
    ask(`Signal ${what}?`, field(), "Send", (fields) => {
      const request = post(`/jobs/${job.id}/signal`, { ...selection, signal: fields.get("signal") });
      change(request, ({ tasks }) => `Signalled ${plural(tasks, "task")}.`);
    });
  const details = () => h("p", "What runs is stopped and starts afresh. That uses up no retry.");
  const requeue = () => ask(`Requeue ${what}?`, details(), "Requeue", () => steer(job, "requeue", [selection]));
  return [button("Signal", true, signal), button("Requeue", true, requeue)];
}

/** What can be done to the tasks of a group, or else for the whole job. @param {Job} job @param {Group} [group] */
export function bulkActions(job, group) {
  const { tasks } = group ?? job;
  const target = group ? `group ${group.name} of ${jobName(job)}` : jobName(job);
  const retry = () => pin(job, group, ["failed", "cancelled"], (ranges) => askToRetry(job, target, ranges));
  const waive = () =>
    pin(job, group, ["failed"], ([failed]) =>
      askToWaive(job, `${plural(count(failed), "failed task")} of ${target}`, failed),
    );
  const left = number(unfinished(tasks) + tasks.skipped);
  const cancel = () =>
    ask(
      `Cancel ${target}?`,
      h("p", `This stops all its tasks that run or are yet to run: ${left} at the moment. You can retry them later.`),
      group ? "Cancel group" : "Cancel job",
      () => steer(job, "cancel", [{ group: group?.name }]),
    );
  return [
    tasks.running > 0 && runningActions(job, `the running tasks of ${target}`, { group: group?.name }),
    button("Retry", tasks.failed + tasks.cancelled > 0, retry),
    button("Waive", tasks.failed > 0, waive),
    button("Cancel", unfinished(tasks) > 0, cancel),
  ];
}

/** @param {Job} job @param {Task} task */
export function taskActions(job, { group, index, state }) {
  const [one, target] = [{ group, tasks: String(index) }, `task ${index} in group ${group} of ${jobName(job)}`];
  const succeeded = state === "succeeded" || state === "waived";
  const cancel = () =>
    ask(`Cancel ${target}?`, h("p", "You can retry it later."), "Cancel task", () => steer(job, "cancel", [one]));
  const canRetry = succeeded || state === "failed" || state === "cancelled";
  return [
    state === "running" && runningActions(job, target, one),
    button("Retry", canRetry, () => steer(job, "retry", [{ ...one, succeeded }])),
    button("Waive", state === "failed", () => askToWaive(job, target, [one])),
    button("Cancel", ["blocked", "waiting", "running"].includes(state), cancel),
  ];
}

/** @param {Job} job */
export function jobActions(job) {
  const path = `/jobs/${job.id}`;
  const isOpen = !job.finished_at;
  const setPriority = () =>
    ask(
      `Priority of ${jobName(job)}`,
      h("label", "Higher goes first within the account.", h("input", { ...PRIORITY, value: job.priority })),
      "Set priority",
      (fields) => {
        const priority = Number(fields.get("priority"));
        change(post(`${path}/priority`, { priority }), `The priority is now ${priority}.`);
      },
    );
  return [
    job.state === "paused"
      ? button("Resume", true, () => change(post(`${path}/resume`), "Resumed."))
      : button("Pause", isOpen, () => change(post(`${path}/pause`), "Paused. Running tasks carry on.")),
    button("Priority", isOpen, setPriority),
    bulkActions(job),
  ];
}
