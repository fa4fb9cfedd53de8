// The accounts: who has had the cores, what each has left at every level of its quota, and who holds licences.

import { withQuery } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { byName, levelName, number, percent, plural, share, sum } from "../format.js";
import { card, clipped, empty, heading, meter, swatch } from "../widgets/basics.js";
import { chart } from "../widgets/chart.js";
import { paging, table } from "../widgets/table.js";
import { tenantTable } from "../widgets/tenants.js";
import { loadTimeline, spanTabs } from "../widgets/time_span.js";

/** @import { Address } from "../address.js" */
/** @import { Account, Licence, Page, Sample, Usage } from "../types.js" */
/** @import { Series } from "../widgets/chart.js" */

const PAGE = 50;
/** As many as `theme.css` has colours for. */
const MOST_SERIES = 7;
const OTHERS = "var(--cancelled)";

/**
 * The accounts that used most, each in a colour of its own, and the rest together.
 * @param {Account[]} accounts
 * @param {Sample[]} samples
 */
function stack(accounts, samples) {
  const users = accounts.map(({ name }) => {
    const of = (/** @type {Sample} */ sample) => (Object.hasOwn(sample.accounts, name) ? sample.accounts[name] : 0);
    return { name, of, used: sum(samples, of) };
  });
  const rest = users.sort((a, b) => b.used - a.used).splice(MOST_SERIES);
  /** @type {Series[]} */
  const series = users
    .sort((a, b) => byName(a.name, b.name))
    .map((user, at) => ({ ...user, colour: `var(--series-${at})` }));
  if (rest.length) series.push({ name: "(others)", colour: OTHERS, of: (sample) => sum(rest, ({ of }) => of(sample)) });
  return series;
}

/** An amount of quota, worded so that it does not read as a length of time. @param {number} seconds */
function coreTime(seconds) {
  const [unit, name] = seconds >= 3600 ? [3600, "core-hour"] : [60, "core-minute"];
  return plural(Math.round((seconds / unit) * 10) / 10, name);
}

/** @param {Account} account */
function balances({ rate, balance, cap }) {
  if (rate.length === 0) return h("span.muted", "No quota");
  const levels = rate.map((cores, level) => {
    const left = balance[level];
    const amount = left < 0 ? h("span.bad", `owes ${coreTime(-left)}`) : h("span", coreTime(left));
    const reading = [h("span.muted", `Level ${level} · ${plural(cores, "core")}`), amount];
    const title = `${number(Math.round(left))} of ${number(cap[level])} core-seconds`;
    return h("div", { title }, meter(share(left, cap[level]), reading, "var(--succeeded)"));
  });
  return h("div.levels", levels);
}

/**
 * @param {Account[]} accounts
 * @param {Usage[]} usage
 * @param {Series[]} series
 * @returns {import("../widgets/table.js").Column<Account>[]}
 */
function columns(accounts, usage, series) {
  const booked = sum(accounts, (account) => account.cpus_used);
  /** @param {"core_seconds" | "gpu_seconds"} kind @returns {(account: Account) => string} */
  const hours = (kind) => (account) =>
    number(sum(usage, (used) => (used.account === account.name ? used[kind] : 0)) / 3600);
  /** @param {Account} account */
  const name = ({ name }) =>
    swatch(
      series.find((one) => one.name === name)?.colour ?? OTHERS,
      clipped(name, withQuery("#/jobs", { account: name })),
    );
  /** @param {Account} account */
  const cores = ({ cpus_used }) =>
    meter(share(cpus_used, booked), [
      h("span", plural(cpus_used, "core")),
      h("span.muted", percent(share(cpus_used, booked))),
    ]);
  /** @param {Account} account */
  const level = ({ level, free }) => (level === null && !free ? h("span.bad", "out of quota") : levelName(level));
  /** @param {Account} account */
  const running = ({ running, max_parallel: most }) => number(running) + (most === null ? "" : ` of ${number(most)}`);
  return [
    { title: "Account", width: "13%", leads: true, cell: name },
    { title: "Running", width: "6rem", cell: running },
    { title: "Share of booked cores", width: "10rem", cell: cores },
    { title: "Next task at", width: "7.5rem", cell: level },
    { title: "Quota saved up", cell: balances },
    { title: "Core-hours, 24 h", width: "8.5rem", look: "number", cell: hours("core_seconds") },
    { title: "GPU-hours, 24 h", width: "9rem", look: "number", cell: hours("gpu_seconds") },
  ];
}

/** @param {Address} address @param {Licence} licence */
function licenceCard(address, { name, per, max, used, holders }) {
  const taken = h(used >= max ? "span.bad" : "span", `${number(used)} of ${number(max)} taken, one for each ${per}`);
  return card(`Licence ${name}`, taken, holders.length > 0 && tenantTable(address, holders, "node", `holders-${name}`));
}

/** @param {Address} address @returns {Promise<Page>} */
export async function accountsPage(address) {
  /** @type {[Account[], Sample[], Usage[], Licence[]]} */
  const [accounts, samples, usage, licences] = await Promise.all([
    get("/accounts"),
    loadTimeline(address),
    get("/usage", { since: "24h" }),
    get("/limits"),
  ]);
  accounts.sort((a, b) => byName(a.name, b.name));
  const series = stack(accounts, samples);
  const { start, end, links } = paging(address, accounts.length, PAGE);
  const advice = "To share the cluster, give each team a rate in cores in config.json, then run allot reload.";
  const noQuota =
    accounts.every(({ rate }) => rate.length === 0) &&
    empty("No account has a quota", advice, '"accounts": {"research": {"rate": [16, 32]}}');
  const draw = () => [
    heading(
      "Accounts",
      "A task runs at its account's best level that has a balance; level 0 goes first.",
      spanTabs(address),
    ),
    card("Cores by account", null, chart("Cores booked by each account over time", samples, series)),
    card(
      "Quota",
      null,
      table(columns(accounts, usage, series), accounts.slice(start, end), ({ name }) => name),
      links,
      noQuota,
    ),
    licences.map((licence) => licenceCard(address, licence)),
  ];
  return { title: "Accounts", draw };
}
