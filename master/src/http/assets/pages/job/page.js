// One job: its progress, why it waits, its groups, and the tasks of the chosen group.

import { withQuery } from "../../address.js";
import { get } from "../../api.js";
import { ended, notePace, timeLeft, total } from "../../counts.js";
import { h } from "../../dom.js";
import { elapsed, percent, plural, share, time } from "../../format.js";
import { badge, card, clipped, empty, facts } from "../../widgets/basics.js";
import { progress, progressLegend } from "../../widgets/progress.js";
import { jobActions } from "./actions.js";
import { groupsCard } from "./graph.js";
import { groupCard } from "./group.js";
import { taskCard } from "./task.js";

/** @import { Address } from "../../address.js" */
/** @import { Group, Job, Page, Why } from "../../types.js" */

const MOST_REASONS = 8;

/** @param {Job} job */
function summary(job) {
  const figures = facts([
    ["Progress", `${percent(share(ended(job.tasks), total(job.tasks)))} of ${plural(total(job.tasks), "task")}`],
    ["Elapsed", elapsed(job.submitted_at, job.finished_at)],
    job.finished_at ? ["Finished", time(job.finished_at)] : ["Time left", timeLeft(job) ?? "–"],
    ["Account", clipped(job.account, withQuery("#/jobs", { account: job.account }))],
    ["Priority", job.priority],
    ["Submitted", clipped(`${time(job.submitted_at)} by ${job.submitted_by}`)],
  ]);
  return h(
    "section.card.summary",
    { "aria-label": "Progress" },
    figures,
    progress(job.tasks),
    progressLegend(job.tasks),
  );
}

/** @param {Why[]} reasons */
function whyCard(reasons) {
  const items = reasons
    .slice(0, MOST_REASONS)
    .map(({ group, tasks, reason, detail }) =>
      h(
        "li",
        h("div.row", h("b", clipped(group)), h("span.muted", plural(tasks, "task")), h("span.chip", reason)),
        h("div.muted", detail),
      ),
    );
  const more =
    reasons.length > MOST_REASONS && h("p.muted", `allot why lists all ${plural(reasons.length, "reason")}.`);
  const onlySkips = reasons.length > 0 && reasons.every(({ reason }) => reason === "skipped");
  const title = onlySkips ? "Why tasks were skipped" : "Why it waits";
  return card(title, null, items.length ? h("ul.reasons", items) : h("p.muted", "No task is waiting."), more);
}

/** The group that most needs a look. @param {Group[]} groups */
function foremost(groups) {
  const states = /** @type {const} */ (["failed", "running", "waiting"]);
  return states.map((state) => groups.find((group) => group.tasks[state] > 0)).find(Boolean) ?? groups[0];
}

/** @param {Address} address @param {Job} job @param {Group[]} groups */
async function details(address, job, groups) {
  const group = groups.find(({ name }) => name === address.query.group) ?? foremost(groups);
  // Once shown, a group stays chosen, whatever happens in the others.
  if (location.hash === address.hash && address.query.group !== group.name) {
    history.replaceState(null, "", address.with({ group: group.name }));
  }
  address.query.group = group.name;
  const [reasons, tasks, task] = await Promise.all([
    job.finished_at && !job.tasks.skipped ? null : get(`/jobs/${job.id}/why`),
    groupCard(address, job, group),
    taskCard(address, job, group),
  ]);
  const hasGraph = groups.length > 1 || group.after.length + group.after_each.length > 0;
  return () => [
    hasGraph && summary(job),
    h(
      "div.columns.lopsided",
      hasGraph ? groupsCard(address, groups, group) : summary(job),
      reasons && whyCard(reasons),
    ),
    h("div.columns.tasks", tasks(), task),
  ];
}

/** @param {Address} address @returns {Promise<Page>} */
export async function jobPage(address) {
  /** @type {Job} */
  const job = await get(address.path);
  notePace([job]);
  const advice = `Only a token of ${job.account}, or an admin's, may see its tasks and steer it.`;
  const body = job.groups?.length
    ? await details(address, job, job.groups)
    : () => [summary(job), h("div.card", empty("This job belongs to another account", advice))];
  const trail = h("p.muted", h("a", { href: "#/jobs" }, "Jobs"), ` / ${job.id}`);
  const title = h("div", trail, h("div.row.title", h("h1.clipped", { title: job.name }, job.name), badge(job.state)));
  const draw = () => [h("div.heading", title, job.groups?.length ? h("div.row", jobActions(job)) : null), body()];
  return { title: `Job ${job.id} ${job.state}`, draw };
}
