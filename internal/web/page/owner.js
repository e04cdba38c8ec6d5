import { get } from "./api.js";
import { el } from "./dom.js";
import { waves } from "./fleet.js";
import { deletions } from "./held.js";
import { to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { badge, card, empty, facts, finding, heading, live, ownerLink, problem, runBadge, runLink } from "./parts.js";
import { briefRevision, clock, count, duration, shortName, stateOf } from "./words.js";

const shownRuns = 30;

export const owner = (key) => live(async () => {
  const known = feed.byName.get(nameOf(key));
  const parent = feed.byName.get(nameOf(known?.parent));
  return [
    heading(parent ? [ownerLink(parent)] : [], shortName(key), el("span.kind", key.kind), known && badge(known.state)),
    known && standing(known),
    key.kind !== "Fleet" && (await runsOf(key)),
  ];
});

function standing(known) {
  if (known.fleet) return waves(known);
  const { state, message, revision, objects, run, cluster, rollback, warnings = [], moreWarnings } = known;
  return [
    el("section.card", el("div.body",
      facts({
        Revision: revision && el("code", briefRevision(revision)), Objects: count(objects, "object"), "Last run": run && runLink(run),
        Cluster: cluster !== "local" && cluster, "Rolled back to": rollback && runLink(rollback.run), Status: state !== "failed" && briefRevision(message),
      }),
      state === "failed" && problem(message))),
    warnings.length > 0 && card("Warnings", moreWarnings && `and ${moreWarnings} more in the run`, warnings.map(finding)),
    known.deletions && deletions(known),
  ];
}

async function runsOf(key) {
  const { runs } = await get(["runs"], { ...key, limit: shownRuns });
  const row = (run, i) => el("tr",
    el("td", el("a.code", { href: to.run(run.id), "data-row": run.id }, run.id)), el("td", runBadge(run, stateOf(run))),
    el("td", run.trigger), el("td", el("code", briefRevision(run.revision))), el("td", clock(run.started)), el("td.number", run.took && duration(run.took)),
    el("td.number", i > 0 && el("a", { href: to.compare(runs[i - 1].id, run.id) }, "Compare with the one before")));
  const head = el("tr", ["Run", "Outcome", "Trigger", "Revision", "Started"].map((name) => el("th", name)), el("th.number", "Took"), el("th"));
  return card("Runs", runs.length === shownRuns && `the newest ${shownRuns}`,
    runs.length ? el("div.scroll", el("table.list", el("thead", head), el("tbody", runs.map(row).reverse()))) : empty("The log has no run of it."));
}
