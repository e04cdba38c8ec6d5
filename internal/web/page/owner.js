import { failure, heldChange, nextFor, request, stateBadge } from "./attention.js";
import { el } from "./dom.js";
import { waves } from "./fleet.js";
import { deletions } from "./held.js";
import { feed, nameOf } from "./overview-feed.js";
import { card, facts, finding, heading, live, ownerLink, problem, runLink } from "./parts.js";
import { runList } from "./runs.js";
import { briefRevision, count, shortName } from "./words.js";

export async function owner(key) {
  const drawRuns = runList(key, () => runs.update());
  const notPermitted = (error) => (error.status === 403 ? card("Runs", null, el("div.body", problem(`Not permitted: ${error.message}.`))) : Promise.reject(error));
  const [top, runs] = await Promise.all([live(() => standing(key)), live(() => !["Fleet", "ChangePolicy"].includes(key.kind) && drawRuns().catch(notPermitted))]);
  return [top, runs];
}

function standing(key) {
  const known = feed.byName.get(nameOf(key));
  const parent = feed.byName.get(nameOf(known?.parent));
  return [heading(parent ? [ownerLink(parent)] : [], shortName(key), el("span.kind", key.kind), known && stateBadge(known)), known && status(known)];
}

function status(known) {
  const { state, message, revision, objects, run, cluster, rollback, waitsFor = [], warnings = [], moreWarnings } = known;
  const failed = state === "failed";
  const stuck = waitsFor.filter((key) => feed.byName.get(nameOf(key))?.state !== "ready");
  return [
    el("section.card", el("div.body",
      failed && failure(known),
      facts({
        Revision: !failed && revision && el("code", briefRevision(revision)), Objects: objects > 0 && count(objects, "object"), "Last run": run && !(failed && known.failure) && runLink(run),
        Cluster: cluster !== "local" && cluster, "Rolled back to": rollback && runLink(rollback.run), ...request(known),
        "Waits for": stuck.length > 0 && stuck.map((key) => [ownerLink(key), " "]), Status: !failed && briefRevision(message),
      }),
      nextFor(known, "failures", "sources", "rollbacks", "suspended"))),
    known.change && card("Held change", null, el("div.body", heldChange(known), nextFor(known, "changes"))),
    known.fleet && waves(known),
    warnings.length > 0 && card("Warnings", moreWarnings && `and ${moreWarnings} more in the run`, warnings.map(known.kind === "ChangePolicy" ? ({ message }) => el("p.body", message) : finding)),
    known.deletions && deletions(known),
  ];
}
