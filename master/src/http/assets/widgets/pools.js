// A card for each pool: its machines, how it is doing, and what last went wrong.

import { h } from "../dom.js";
import { bytes, number, plural, time } from "../format.js";
import { card, facts } from "./basics.js";

/** @import { Pool } from "../types.js" */

/** @param {Pool} pool */
export function poolCard({ name, cpus, mem, gpus, min, max, status, workers, last_error: error, last_error_at: at }) {
  const counts = ["starting", "up", "draining", "stopping"].flatMap((state) => {
    const count = workers.filter((worker) => worker.state === state).length;
    return count ? [`${number(count)} ${state}`] : [];
  });
  const each = [plural(cpus, "core"), mem > 0 && bytes(mem), gpus > 0 && plural(gpus, "GPU")];
  return card(
    `Pool ${name}`,
    h("span.muted", `${number(workers.length)} of ${plural(max, "worker")}${min ? `, at least ${number(min)}` : ""}`),
    facts([
      ["Workers", counts.join(", ") || "none"],
      ["Each has", each.filter(Boolean).join(", ")],
      ["Status", `It ${status}`],
    ]),
    at !== null && h("p.bad", `Last error, at ${time(at)}: ${error}`),
  );
}
