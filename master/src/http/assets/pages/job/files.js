// The files that a task has left, with its images shown.

import { apiUrl, get, refusal } from "../../api.js";
import { h } from "../../dom.js";
import { bytes } from "../../format.js";
import { clipped } from "../../widgets/basics.js";

/** @import { Attempt, Group, Job, Task } from "../../types.js" */
/** @typedef {{path: string, size: number, link: string | null, attempt: number}} File */

const LISTED = 100;
const SHOWN = 12;
const LARGEST_SHOWN = 32 << 20;
const IMAGE = /\.(png|jpe?g|gif|webp|avif|svg)$/i;
/** What an attempt has left does not change. */
const KEEP_MS = 60_000;

/** @param {Job} job @param {Group} group @param {Task} task @param {Attempt} attempt @param {number} rank */
export async function files(job, group, task, attempt, rank) {
  if (!group.fetch.length || !["succeeded", "failed"].includes(attempt.outcome ?? "")) return () => null;
  const query = { group: group.name, tasks: task.index, attempt: attempt.number, rank, failed: "true" };
  /** @type {File[] | Error} */
  const found = await get(`/jobs/${job.id}/files`, { ...query, limit: LISTED + 1 }, KEEP_MS).catch(refusal);
  if (found instanceof Error) return () => h("p.message", found.message);
  const url = (/** @type {File} */ { path }) => apiUrl(`/jobs/${job.id}/file`, { ...query, path });
  const listed = found.slice(0, LISTED);
  const images = listed.filter(({ path, size, link }) => !link && size <= LARGEST_SHOWN && IMAGE.test(path));
  const picture = (/** @type {File} */ file) =>
    h("a", { href: url(file), title: file.path }, h("img", { src: url(file), alt: file.path }));
  const row = (/** @type {File} */ file) =>
    h(
      "li",
      clipped(file.path, file.link ? undefined : url(file)),
      h("span.muted", file.link ? "link" : bytes(file.size)),
    );
  return () =>
    h(
      "section.files",
      { "aria-label": "Files" },
      h("strong", "Files"),
      images.length > 0 && h("div.pictures", images.slice(0, SHOWN).map(picture)),
      listed.length ? h("ul", listed.map(row)) : h("p.muted", "None was kept."),
      found.length > LISTED && h("p.muted", `There are more; allot fetch ${job.id} gets them all.`),
    );
}
