import { get } from "./api.js";
import { sideBySide } from "./diff.js";
import { el } from "./dom.js";
import { to } from "./links.js";
import { badge, card, empty, facts, heading, ownerLink, runBadge, runLink } from "./parts.js";
import { briefRevision, clock, count, fieldName, stateOf } from "./words.js";

const choices = 50;
const openAtOnce = 30;

export async function compare({ from, to: id = "" }) {
  const after = await get(["runs", id]);
  const [{ runs }, comparison] = await Promise.all([
    get(["runs"], { ...after.object, limit: choices }),
    get(["runs", id, "diff"], { from }).catch((error) => (error.status === 404 ? { from, lack: error.message } : Promise.reject(error))),
  ]);
  const before = comparison.from && (await get(["runs", comparison.from]));
  return [
    heading([ownerLink(after.object)], "Two runs", comparison.differences && el("span.faint", `${count(comparison.differences.length, "object")} changed`)),
    el("div.sides", side("Before", before, runs, (other) => to.compare(other, after.id)), side("After", after, runs, (other) => to.compare(comparison.from, other))),
    outcome(comparison),
  ];
}

function side(label, run, runs, link) {
  const listed = [...(run && !runs.some((other) => other.id === run.id) ? [run] : []), ...runs].reverse();
  const choice = el("select", { "aria-label": label, onchange: ({ target }) => (location.hash = link(target.value)) },
    !run && el("option", "Choose a run"), listed.map((other) => el("option", { value: other.id, selected: other.id === run?.id }, `${other.id} · ${clock(other.started)}`)));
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
