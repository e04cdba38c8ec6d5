import { nextFor } from "./attention.js";
import { el } from "./dom.js";
import { feed } from "./overview-feed.js";
import { badge, card, empty, facts, heading, live, ownerLink, runLink } from "./parts.js";
import { briefRevision, count } from "./words.js";

export async function held() {
  const draw = () => {
    const holders = feed.overview.owners.filter((owner) => owner.deletions || owner.held).sort((a, b) => (b.held ?? 0) - (a.held ?? 0));
    return holders.length ? holders.map((owner) => (owner.fleet ? removals(owner) : deletions(owner))) : el("section.card", empty("No deletion is held."));
  };
  return [heading([], "Held deletions"), await live(draw)];
}

function removals(owner) {
  const clusters = owner.fleet.clusters.filter((cluster) => cluster.state === "Held");
  return card(["No longer selected by the Fleet ", ownerLink(owner)], `${owner.held} of ${count(owner.fleet.clusters.length, "cluster")}`,
    el("div.body.deletion", el("ul.names", clusters.map(({ name, message }) => el("li", name, el("span.faint", `: ${message}`))))),
    el("div.body", el("p", "To delete their workloads:"), nextFor(owner, "held")));
}

export function deletions(owner) {
  const { groups, outOf } = owner.deletions;
  const group = ({ state, reason, cause, run, to, objects, takes = [], moreTakes }) =>
    el("div.body.deletion",
      facts({ State: badge(state), "Dropped by": briefRevision(cause), "In run": runLink(run), Because: reason, "Moving to": to }),
      el("ul.names", objects.map((name) => el("li", name)), takes.map((name) => el("li.taken", `and with it ${name}`)), moreTakes && el("li.taken", `and ${moreTakes} more`)));
  return card(["No longer rendered by ", ownerLink(owner)], owner.held && outOf && `${owner.held} of ${count(outOf, "object")}`, groups.map(group),
    owner.held && el("div.body", el("p", "To delete exactly those that are held or undecided:"), nextFor(owner, "held")));
}
