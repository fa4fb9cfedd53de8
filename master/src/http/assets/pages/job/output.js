// The end of an attempt's output. It follows a growing stream, and holds still while somebody reads further up.

import { apiUrl, get } from "../../api.js";
import { h } from "../../dom.js";
import { redraw } from "../../signals.js";
import { screen } from "../../terminal.js";

/** @import { Query } from "../../address.js" */
/** @import { Run } from "../../terminal.js" */
/** @import { Attempt, Job, Task } from "../../types.js" */
/**
 * @typedef {{text: string, runs: Run[], size: number, isWhole: boolean}} Tail
 * @typedef {{reach: number, latest: Tail, shown: Tail, pane?: HTMLElement}} Stream
 */

const SHOWN_CHARACTERS = 64 * 1024;
/** How many bytes are read: more, if a progress bar's redraws leave little of the fewer. */
const REACHES = [SHOWN_CHARACTERS, 1 << 20, 16 << 20];
/** A longer tail is asked for less often. */
const BYTES_PER_MS = 1000;
const ENDED_KEEP_MS = 30_000;
/** Errors come first, so that no amount of other output hides them. */
const TITLES = /** @type {const} */ ([
  ["stderr", "Standard error"],
  ["stdout", "Standard output"],
]);
/** @type {Tail} */
const NOTHING = { text: "", runs: [], size: 0, isWhole: true };

/** The streams on the page, by URL. @type {Map<string, Stream>} */
let streams = new Map();

/** @param {Stream} stream @param {string} path @param {Query} query @param {boolean} hasEnded */
async function read(stream, path, query, hasEnded) {
  for (const tail of REACHES.slice(stream.reach)) {
    /** @type {string} */
    const text = await get(path, { ...query, tail }, hasEnded ? ENDED_KEEP_MS : tail / BYTES_PER_MS);
    const isCut = new Blob([text]).size >= tail;
    if (text !== stream.latest.text || tail !== REACHES[stream.reach]) {
      // The cut may have split a line, a character or a colour code.
      const { runs, size, isWhole } = screen(isCut ? text.replace(/^.{0,500}[\r\n]/, "") : text, SHOWN_CHARACTERS);
      stream.latest = { text, runs, size, isWhole: isWhole && !isCut };
    }
    stream.reach = REACHES.indexOf(tail);
    if (!isCut || stream.latest.size > SHOWN_CHARACTERS / 4) break;
  }
}

/** @param {HTMLElement} pane */
const isAtEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 4;

/** @param {HTMLElement} pane */
const isBeingRead = (pane) =>
  !isAtEnd(pane) || (getSelection()?.type === "Range" && pane.contains(getSelection()?.anchorNode ?? null));

/** @param {Run} run */
function draw({ text, look: { colour, ground, ...effects } }) {
  const classes = Object.entries(effects).flatMap(([name, isOn]) => (isOn ? [`.${name}`] : []));
  if (!colour && !ground && classes.length === 0) return text;
  const css = { color: colour ?? "", background: ground ? `color-mix(in srgb, ${ground} 25%, transparent)` : "" };
  return h(`span${classes.join("")}`, { css }, text);
}

/** @param {Stream} stream @param {string} title @param {string} url Of all of it. */
function pane(stream, title, url) {
  const { latest, shown, pane } = stream;
  const isFollowed = !pane?.isConnected || !isBeingRead(pane);
  // What only adds to the end moves nothing.
  if (isFollowed || (latest.isWhole && latest.text.startsWith(shown.text))) stream.shown = latest;
  const catchUp = () => {
    getSelection()?.removeAllRanges();
    pane?.scrollTo(0, pane.scrollHeight);
    redraw();
  };
  const after = (/** @type {HTMLElement} */ element) => {
    stream.pane = element;
    if (isFollowed) element.scrollTop = element.scrollHeight;
  };
  const note =
    stream.shown === latest
      ? !latest.isWhole && h("span.muted", "Only the end")
      : h("button.slim", { type: "button", onclick: catchUp }, "Show newer output");
  return h(
    "div.stream",
    { key: url },
    h("div.row", h("h3", title), h("span.spacer"), note, h("a", { href: url, target: "_blank" }, "Open all")),
    h("pre.output", { after, tabindex: 0, role: "region", "aria-label": title }, stream.shown.runs.map(draw)),
  );
}

/** @param {Job} job @param {Task} task @param {Attempt} attempt @param {number} rank */
export async function output(job, task, attempt, rank) {
  const [path, known] = [`/jobs/${job.id}/logs`, streams];
  streams = new Map();
  const parts = TITLES.map(async ([name, title]) => {
    const file = attempt[`${name}_file`];
    if (file === "/dev/null") return () => h("p.muted", `${title} is discarded.`);
    if (file) return () => h("p", `${title} goes to `, h("code", file), ` on ${attempt.nodes[rank]}.`);
    const query = { group: task.group, tasks: task.index, attempt: attempt.number, rank, stream: name };
    const url = apiUrl(path, query);
    const stream = known.get(url) ?? { reach: 0, latest: NOTHING, shown: NOTHING };
    streams.set(url, stream);
    await read(stream, path, query, Boolean(attempt.ended_at));
    return stream.latest.text ? () => pane(stream, title, url) : null;
  });
  const shown = await Promise.all(parts);
  const none = attempt.ended_at ? "The master has no output of this attempt." : "No output yet.";
  return () => (shown.some(Boolean) ? shown.map((part) => part?.()) : h("p.muted", none));
}
