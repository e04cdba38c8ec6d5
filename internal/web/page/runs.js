// An owner's runs, newest first.
import { get } from "./api.js";
import { el } from "./dom.js";
import { to } from "./links.js";
import { card, empty, runBadge } from "./parts.js";
import { briefRevision, clock, count, describeRequest, duration, stateOf } from "./words.js";

const pageSize = 30;

// repeats reports whether a run only did again what the one before it did, and ended alike.
const repeats = (run, before) =>
  ["Retry", "Interval"].includes(run.trigger) && ["outcome", "stage", "revision"].every((field) => run[field] === before[field]);

// runList returns a function that draws the runs. It keeps the pages and the rows that were opened.
export function runList(key, redraw) {
  let older = [];
  let isAll = false;
  let oldestShown = null;
  const opened = new Set();
  const page = async (parameters) => (await get(["runs"], { ...key, limit: pageSize, ...parameters })).runs;

  async function loadOlder() {
    const runs = await page({ before: oldestShown });
    isAll = runs.length < pageSize;
    older = [...runs, ...older];
  }

  // read joins the newest page to the runs that were read before, if the two overlap.
  async function read() {
    const newest = await page();
    const overlap = older.findIndex((run) => run.id === newest[0]?.id);
    if (overlap < 0) isAll = newest.length < pageSize;
    older = [...older.slice(0, Math.max(overlap, 0)), ...newest];
    oldestShown = older[0]?.id;
    return older;
  }

  const row = (run, before) => el("tr",
    el("td", el("a.code", { href: to.run(run.id), "data-row": run.id }, run.id)), el("td", runBadge(run, stateOf(run))),
    el("td.wide", run.trigger, (run.requests ?? []).map((request) => el("div.faint", describeRequest(request))), run.gap && el("div.faint", "The log has lost runs before this one.")),
    el("td", el("code", briefRevision(run.revision))), el("td", clock(run.started)), el("td.number", run.took && duration(run.took)),
    el("td.number", before && el("a", { href: to.compare(before.id, run.id) }, "Compare")));

  // rows shows the first and the last of a series of repeats, and folds those between.
  function rows(runs) {
    const series = [];
    runs.forEach((run, i) => (i > 0 && repeats(run, runs[i - 1]) ? series.at(-1).push(i) : series.push([i])));
    return series.flatMap((indexes) => {
      const all = indexes.map((i) => row(runs[i], runs[i - 1]));
      const first = runs[indexes[0]];
      if (all.length < 4 || opened.has(first.id)) return all;
      const what = first.outcome === "failed" ? `${all.length - 2} more retries that failed alike` : `${count(all.length - 2, "more check")} at the interval`;
      return [all[0], el("tr.folded", el("td", { colspan: 7 }, el("button.plain", { onclick: () => redraw(opened.add(first.id)) }, what))), all.at(-1)];
    }).reverse();
  }

  let wantsOlder = false;
  return async () => {
    if (wantsOlder) await loadOlder().finally(() => (wantsOlder = false));
    const runs = await read();
    const head = el("tr", ["Run", "Outcome", "Trigger", "Revision", "Started"].map((name) => el("th", name)), el("th.number", "Took"), el("th"));
    return card("Runs", count(runs.length, "run"),
      runs.length ? el("div.scroll", el("table.list.runs", el("thead", head), el("tbody", rows(runs)))) : empty("The log has no run of it."),
      !isAll && el("div.body", el("button", { onclick: () => redraw((wantsOlder = true)), "data-row": "older" }, "Older runs")));
  };
}
