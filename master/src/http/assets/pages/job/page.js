// One job: its progress, why it waits, its groups, and the tasks of the chosen group.

import { withQuery } from "../../address.js";
import { get } from "../../api.js";
import { ran, total } from "../../counts.js";
import { h } from "../../dom.js";
import { elapsed, percent, plural, share, time } from "../../format.js";
import { timesLeft } from "../../pace.js";
import { badge, card, clipped, empty, facts, itemHeading } from "../../widgets/basics.js";
import { progress, progressLegend } from "../../widgets/progress.js";
import { jobActions } from "./actions.js";
import { byUrgency, groupsCard, upstream } from "./graph.js";
import { groupCard } from "./group.js";
import { taskCard } from "./task.js";

/** @import { Address } from "../../address.js" */
/** @import { Child } from "../../dom.js" */
/** @import { Group, Job, Me, Page, Why } from "../../types.js" */

const MOST_REASONS = 8;

/** @param {Job} job @param {string} [timeLeft] */
function summary(job, timeLeft) {
  const notes = Object.entries(job.notes ?? {}).map(([name, text]) => `${name}: ${text}`);
  const figures = facts([
    ["Progress", `${percent(share(ran(job.tasks), total(job.tasks)))} of ${plural(total(job.tasks), "task")} ran`],
    ["Elapsed", elapsed(job.submitted_at, job.finished_at)],
    job.finished_at ? ["Finished", time(job.finished_at)] : ["Time left", timeLeft ?? "–"],
    ["Begins", job.begin_at ? time(job.begin_at) : null],
    ["Account", clipped(job.account, withQuery("#/jobs", { account: job.account }))],
    ["Priority", job.priority],
    ["Open", job.open ? "for more calls" : null],
    ["Notifies", job.notify?.length ? clipped(job.notify.join(", ")) : null],
    ["Notes", notes.length ? clipped(notes.join(", ")) : null],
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

/** @param {Why[]} reasons @param {Job} job */
function whyCard(reasons, { begin_at: begin }) {
  // A group that waits for another, or was skipped, is only the effect of something else.
  const rank = (/** @type {Why} */ { reason }) => ["skipped", "dependency"].indexOf(reason);
  const items = [...reasons]
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MOST_REASONS)
    .map(({ group, tasks, reason, detail }) =>
      h(
        "li",
        h("div.row", h("b", clipped(group)), h("span.muted", plural(tasks, "task")), h("span.chip", reason)),
        h("div.muted", reason === "begin" && begin ? `the job begins at ${time(begin)}` : detail),
      ),
    );
  const more =
    reasons.length > MOST_REASONS && h("p.muted", `allot why lists all ${plural(reasons.length, "reason")}.`);
  const onlySkips = reasons.length > 0 && reasons.every(({ reason }) => reason === "skipped");
  const title = onlySkips ? "Why tasks were skipped" : "Why it waits";
  return card(title, null, items.length ? h("ul.reasons", items) : h("p.muted", "No task is waiting."), more);
}

/**
 * The group that the address names. If it names none, one is chosen, and stays so whatever happens in the others.
 * @param {Address} address @param {Group[]} groups
 */
function chosen(address, groups) {
  if (!address.query.group) {
    address.query.group = byUrgency(groups)[0].name;
    if (location.hash === address.hash) history.replaceState(history.state, "", address.with({}));
  }
  return groups.find(({ name }) => name === address.query.group);
}

/** @param {Address} address @param {Job} job @param {Group} [group] */
async function taskCards(address, job, group) {
  const back = h("a", { href: `#${address.path}` }, "Show the job");
  const missing = empty("No such group", [`Job ${job.id} has no group ${address.query.group}. `, back]);
  if (!group) return () => h("div.card", missing);
  const [tasks, task] = await Promise.all([groupCard(address, job, group), taskCard(address, job, group)]);
  return () => h("div.columns.tasks", tasks(), task());
}

/** @param {Address} address @param {Job} job @param {Group[]} groups @param {Child} progress */
async function details(address, job, groups, progress) {
  const group = chosen(address, groups);
  const [reasons, tasks] = await Promise.all([
    job.finished_at && !job.tasks.skipped ? null : get(`/jobs/${job.id}/why`),
    taskCards(address, job, group),
  ]);
  const hasGraph = groups.length > 1 || upstream(groups[0]).length > 0;
  return () => [
    hasGraph && progress,
    h(
      "div.columns.lopsided",
      hasGraph ? groupsCard(address, groups, group) : progress,
      reasons && whyCard(reasons, job),
    ),
    tasks(),
  ];
}

/** @param {Address} address @param {Me} me @returns {Promise<Page>} */
export async function jobPage(address, me) {
  /** @type {Job} */
  const job = await get(address.path);
  const progress = summary(job, (await timesLeft([job], me)).get(job.id));
  const advice = `Only a token of ${job.account}, or an admin's, may see its tasks and steer it.`;
  const body = job.groups?.length
    ? await details(address, job, job.groups, progress)
    : () => [progress, h("div.card", empty("This job belongs to another account", advice))];
  const draw = () => [itemHeading("Jobs", job.id, job.name, badge(job.state), job.groups && jobActions(job)), body()];
  return { title: `Job ${job.id} ${job.state}`, draw };
}
