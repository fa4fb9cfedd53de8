// Finds the page that the address names, and keeps it current while the tab is visible.

import { Address } from "./address.js";
import { ApiError, get } from "./api.js";
import { part, render } from "./dom.js";
import { accountsPage } from "./pages/accounts.js";
import { jobPage } from "./pages/job/page.js";
import { jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { loadingPage, problemPage, signedOutPage, usedLinkPage } from "./pages/notices.js";
import { overviewPage } from "./pages/overview.js";
import { arrive } from "./scroll.js";
import { signals } from "./signals.js";
import { dropQuestion } from "./widgets/steering.js";
import { listenForShortcuts, topBar } from "./widgets/top_bar.js";
import { listenForTips, updateTip } from "./widgets/tip.js";

/** @import { Me, Page, Status } from "./types.js" */
/** @import { Standing } from "./widgets/top_bar.js" */

const PAUSE_MS = 1500;
/** A master that answers slowly is asked less often: the pause is at least this many times the wait. */
const PATIENCE = 3;
const LONGEST_PAUSE_MS = 10_000;

const USED_LINK = "/used-link";

/** @type {[RegExp, (address: Address, me: Me, status: Status) => Page | Promise<Page>][]} */
const PAGES = [
  [/^\/$/, overviewPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/\d+$/, jobPage],
  [/^\/nodes$/, nodesPage],
  [/^\/nodes\/[^/]+$/, nodePage],
  [/^\/accounts$/, accountsPage],
  [new RegExp(`^${USED_LINK}$`), usedLinkPage],
];

const main = part("main");
/** @type {Standing} */
const standing = { me: null, status: null, heardAt: null, lost: false };
let shown = { address: new Address(), page: loadingPage() };
let [round, timer] = [0, 0];

/** @param {Address} address @returns {Promise<Page>} */
async function load(address) {
  const status = await get("/status");
  const me = await get("/me", {}, 10_000);
  Object.assign(standing, { me, status });
  const open = PAGES.find(([pattern]) => pattern.test(address.path))?.[1];
  return open ? open(address, me, status) : problemPage("The dashboard has no such page.");
}

/** The page to show when loading fails, or null if the master is lost. @param {unknown} error */
function explain(error) {
  if (!(error instanceof ApiError)) {
    reportError(error);
    return problemPage(`The dashboard could not read the master's answer: ${error}`);
  }
  if (error.status === 0 || error.status > 500) return null;
  if (error.status !== 401) return problemPage(error.message);
  Object.assign(standing, { me: null, status: null });
  dropQuestion();
  return signedOutPage(new Address().path === USED_LINK);
}

async function refresh() {
  clearTimeout(timer);
  const [mine, started, address] = [++round, performance.now(), new Address()];
  if (document.hidden) return;
  const page = await load(address).catch(explain);
  if (mine !== round) return;
  const pause = Math.max(PAUSE_MS, page ? PATIENCE * (performance.now() - started) : 0);
  timer = setTimeout(refresh, Math.min(pause, LONGEST_PAUSE_MS));
  Object.assign(standing, page ? { lost: false, heardAt: Date.now() } : { lost: true });
  document.body.classList.remove("busy");
  const moved = address.path !== shown.address.path;
  const turned = address.query.before !== shown.address.query.before;
  shown = { address, page: page ?? (moved ? loadingPage() : shown.page) };
  arrive(moved ? drawAfresh : draw, moved || turned);
}

function drawAfresh() {
  dropQuestion();
  main.replaceChildren();
  main.focus({ preventScroll: true });
  draw();
}

function draw() {
  document.title = `${standing.lost ? "Master lost" : shown.page.title} · Allot`;
  main.classList.toggle("stale", standing.lost);
  render(part("#top"), topBar(shown.address.path, standing));
  render(main, shown.page.draw());
  updateTip();
}

addEventListener("hashchange", () => {
  document.body.classList.add("busy");
  dropQuestion();
  if (!document.activeElement?.matches("input")) getSelection()?.removeAllRanges();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
signals.addEventListener("refresh", refresh);
signals.addEventListener("redraw", draw);
listenForShortcuts();
listenForTips();
draw();
refresh();
