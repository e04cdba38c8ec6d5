import { get } from "./api.js";
import { details, isGone } from "./changes.js";
import { sideBySide } from "./diff.js";
import { el } from "./dom.js";
import { to } from "./links.js";
import { feed } from "./overview-feed.js";
import { badge, card, empty, facts, heading, ownerLink, problem, runBadge, runLink } from "./parts.js";
import { briefRevision, clock, count, fieldName, stateOf } from "./words.js";

const choices = 50;
const openAtOnce = 30;
const shownChanges = 200;

export async function compare({ from, to: id = "" }) {
  const after = await get(["runs", id]);
  const [{ runs }, { changes }, comparison] = await Promise.all([
    get(["runs"], { ...after.object, limit: choices }),
    feed.overview.checkout ? {} : get(["changes"], { run: after.id, applied: true, limit: shownChanges + 1 }),
    get(["runs", id, "diff"], { from }).catch((error) => (error.status === 404 ? { from: from !== "nothing" && from, lack: error.message } : Promise.reject(error))),
  ]);
  const before = comparison.from && (await get(["runs", comparison.from]));
  return [
    heading([ownerLink(after.object)], "Two runs"),
    el("div.sides", side("Before", before, runs, (other) => to.compare(other, after.id)), side("After", after, runs, (other) => to.compare(comparison.from, other))),
    changes && after.waitsFor !== "gate" && effects(after, changes),
    el("h2.part", "What they render", comparison.differences && el("span.faint", ` · ${differing(comparison.differences.length)}`)),
    outcome(comparison),
  ];
}

const differing = (n) => `${count(n, "object")} ${n === 1 ? "differs" : "differ"}`;

// effects shows what a run did to the cluster, which can be more than its render differs, or less.
function effects(run, changes) {
  const apply = run.events.find((event) => event.stage === "apply");
  const verbs = { create: "created", update: "updated", delete: "deleted", repair: "repaired", orphan: "left in place", gone: "gone in a gap", patch: "patched", release: "released", present: "adopted" };
  const counts = [...Map.groupBy(changes.slice(-shownChanges), (change) => change.action)].map(([action, same]) => `${same.length} ${verbs[action] ?? action}`).join(", ");
  const entry = (change) => el("div.effect",
    el("h3", badge(change.action), " ", isGone(change) ? change.object : el("a", { href: to.object(run.id, change.object) }, change.object)), details(change));
  const nothing = run.applied ? "It changed no object that you may read." : `It applied nothing that you may read: it ${run.outcome === "superseded" ? "was " : ""}${stateOf(run)}.`;
  return el("div.effects", card(`What run ${run.id} did`, changes.length > shownChanges ? apply.message : counts,
    run.outcome === "failed" && el("div.body", problem(run.message)),
    changes.length ? changes.slice(-shownChanges).map(entry) : empty(nothing),
    changes.length > shownChanges && empty(`Only ${shownChanges} are shown. sluice log --applied lists all.`)));
}

function side(label, run, runs, link) {
  const listed = [...(run && !runs.some((other) => other.id === run.id) ? [run] : []), ...runs].reverse();
  const choice = el("select", { "aria-label": label, onchange: ({ target }) => (location.hash = link(target.value)) },
    !run && el("option", "Choose a run"), listed.map((other) => el("option", { value: other.id, selected: other.id === run?.id }, [other.id, briefRevision(other.revision), stateOf(other), clock(other.started)].filter(Boolean).join(" · "))));
  return card(label, choice, run && el("div.body",
    facts({ Run: runLink(run.id), Outcome: runBadge(run, stateOf(run)), Revision: run.revision && el("code", briefRevision(run.revision)), Trigger: run.trigger })));
}

function outcome({ from, to: id, lack, differences, skipped }) {
  if (lack) return el("section.card", empty(lack));
  if (skipped.length) return el("section.card", empty("One of them did not render to the end, so they cannot be compared."));
  if (!differences.length) return el("section.card", empty("No object that you may read differs."));
  return differences.map(({ object, action, cause, changes = [], diff = "" }, i) => {
    const causes = [...Map.groupBy(changes, (change) => change.cause)].map(([why, same]) => el("li", el("code", same.map((change) => fieldName(change.field)).join(", ")), " ", why));
    const expand = ({ target }) => target.querySelector(".diff") ?? target.append(sideBySide(diff));
    return el("details.card", { open: i < openAtOnce, ontoggle: expand },
      el("summary", badge(action), " ", el("a", { href: to.object(["delete", "orphan"].includes(action) ? from : id, object), "data-row": object }, object)),
      el("ul.causes", cause && el("li", cause), causes));
  });
}
