// The estimate of a job's time left. Time that the job spent queued or paused plays no part in it.

import { get } from "./api.js";
import { ran, unfinished } from "./counts.js";
import { duration, sum } from "./format.js";

/** @import { Job, Me, Task } from "./types.js" */

const WINDOW_MS = 120_000;
const SHORTEST_WINDOW_MS = 10_000;
/** Fewer tasks than this may have ended together by chance. */
const FEWEST_TASKS = 10;
const SAMPLE = { state: "succeeded,failed,waived,running", limit: 20 };
const SAMPLE_KEEP_MS = 15_000;

/** What was lately seen of each running job, oldest first. @type {Map<number, {at: number, ran: number}[]>} */
const sightings = new Map();

/** Notes a job's progress, and gives the milliseconds per task if enough was seen. @param {Job} job */
function watchedPace(job) {
  const now = { at: Date.now(), ran: ran(job.tasks) };
  const seen = sightings.get(job.id)?.filter((old) => old.at > now.at - WINDOW_MS && old.ran <= now.ran) ?? [];
  sightings.set(job.id, [...seen, now]);
  const [ms, tasks] = [now.at - (seen[0] ?? now).at, now.ran - (seen[0] ?? now).ran];
  return ms >= SHORTEST_WINDOW_MS && tasks >= Math.max(FEWEST_TASKS, job.tasks.running) ? ms / tasks : null;
}

/** How long a task takes, by the sample that says so. @type {WeakMap<Task[], number>} */
const lengths = new WeakMap();

/** The mean of the ended tasks, unless the running ones have taken longer already. @param {Task[]} sample */
function lengthOf(sample) {
  const attempts = sample.flatMap((task) => task.attempts.slice(-1));
  const means = [true, false].map((hasEnded) => {
    const some = attempts.filter((attempt) => Boolean(attempt.ended_at) === hasEnded);
    const ms = sum(some, (it) => (it.ended_at ? Date.parse(it.ended_at) : Date.now()) - Date.parse(it.started_at));
    return ms / Math.max(1, some.length);
  });
  return Math.max(...means);
}

/** The milliseconds per task, from how long some took and how many run at once. @param {Job} job */
async function sampledPace(job) {
  /** @type {Task[]} */
  const sample = await get(`/jobs/${job.id}/tasks`, SAMPLE, SAMPLE_KEEP_MS).catch(() => []);
  const ms = lengths.get(sample) ?? lengthOf(sample);
  lengths.set(sample, ms);
  return sample.length && job.tasks.running ? ms / job.tasks.running : null;
}

/** The time left in words, by id, for those of some jobs that have an estimate. @param {Job[]} jobs @param {Me} me */
export async function timesLeft(jobs, me) {
  sightings.forEach((seen, id) => seen[seen.length - 1].at < Date.now() - WINDOW_MS && sightings.delete(id));
  /** @type {Map<number, string>} */
  const times = new Map();
  const estimate = async (/** @type {Job} */ job) => {
    if (job.state !== "running") return void sightings.delete(job.id);
    const maySample = ran(job.tasks) > 0 && (me.role === "admin" || me.account === job.account);
    const pace = watchedPace(job) ?? (maySample ? await sampledPace(job) : null);
    // A running task counts as half done.
    const tasks = unfinished(job.tasks) - job.tasks.running / 2;
    if (pace !== null) times.set(job.id, `~${duration(Math.max(1000, tasks * pace))}`);
  };
  await Promise.all(jobs.map(estimate));
  return times;
}
