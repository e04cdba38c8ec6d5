import { el } from "./dom.js";
import { feed } from "./overview-feed.js";
import { badge, card, copyable, empty, facts, heading, live, ownerLink, runLink } from "./parts.js";
import { briefRevision, command, count, shortName } from "./words.js";

const needsApproval = (group) => ["Held", "Undecided"].includes(group.state);

export const heldCount = (owner) => (owner.deletions?.groups ?? []).filter(needsApproval).reduce((sum, group) => sum + group.objects.length, 0);

export async function held() {
  const draw = () => {
    const holders = feed.overview.owners.filter((owner) => owner.deletions).sort((a, b) => heldCount(b) - heldCount(a));
    return holders.length ? holders.map(deletions) : el("section.card", empty("No deletion is held."));
  };
  return [heading([], "Held deletions"), await live(draw)];
}

export function deletions(owner) {
  const { groups, approval, outOf } = owner.deletions;
  const n = heldCount(owner);
  const group = ({ state, reason, cause, run, to, objects, takes = [], moreTakes }) =>
    el("div.body.deletion",
      facts({ State: badge(state), "Dropped by": briefRevision(cause), "In run": runLink(run), Because: reason, "Moving to": to }),
      el("ul.names", objects.map((name) => el("li", name)), takes.map((name) => el("li.taken", `and with it ${name}`)), moreTakes && el("li.taken", `and ${moreTakes} more`)));
  return card(["No longer rendered by ", ownerLink(owner)], n > 0 && outOf && `${n} of ${count(outOf, "object")}`, groups.map(group),
    n > 0 && el("div.body", el("p", "To delete exactly those that are held or undecided:"), copyable(command("sluice", "approve", owner.kind === "HelmRelease" ? `HelmRelease/${owner.namespace}/${owner.name}` : shortName(owner), "--code", approval))));
}
