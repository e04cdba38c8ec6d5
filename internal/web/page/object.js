import { get } from "./api.js";
import { details, isGone } from "./changes.js";
import { unified } from "./diff.js";
import { el, fill } from "./dom.js";
import { note, to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { badge, card, empty, heading, live, ownerLink, problem, runLink } from "./parts.js";
import { newer } from "./run.js";
import { briefRevision, clock, stateOf } from "./words.js";

const shownChanges = 50;

const tabs = { blame: ["Blame", blame], stages: ["Stages", stages], history: ["History", history] };

export async function object(id, name, parameters) {
  const run = await get(["runs", id]);
  const chosen = Object.hasOwn(tabs, parameters.tab) ? parameters.tab : "blame";
  const tab = ([key, [label]]) => el("a", { href: to.object(id, name, { tab: key }), "aria-current": key === chosen && "page" }, label);
  return [
    heading([ownerLink(run.object), runLink(run.id)], name),
    await live(() => standing(run, (other) => to.object(other, name, { tab: chosen }))),
    el("nav.tabs", { "aria-label": "Of this object" }, Object.entries(tabs).map(tab)),
    await tabs[chosen][1](run, name, parameters).catch((error) => problem(error.message)),
  ];
}

// standing says whether the cluster has a run's render.
function standing(run, link) {
  const known = feed.byName.get(nameOf(run.object));
  const other = (id) => el("a.code", { href: link(id) }, id);
  if (feed.overview.checkout) return newer(run, link);
  if (!run.applied) {
    const applied = known?.appliedRun && known.appliedRun !== run.id && [" The cluster has that of run ", other(known.appliedRun), "."];
    return el("p.notice.refused", `This render is not applied in full: its run ${run.outcome === "superseded" ? "was " : ""}${stateOf(run)}.`, applied);
  }
  if (known?.appliedRun === run.id && known.failure?.stage === "apply") return el("p.notice", "This is applied. The newer render of run ", other(known.failure.run), " was refused.");
  return newer(run, link);
}

async function blame(run, name) {
  const { objects } = await get(["runs", run.id, "blame"], { object: name });
  const row = (line, i, lines) => {
    const repeats = ["at", "stage", "by"].every((key) => line[key] === lines[i - 1]?.[key]);
    const place = !repeats && [el("span.stage", line.stage), line.at, line.by && el("div", line.by)];
    return el(line.by ? "tr.set" : "tr", { title: line.written && `written at ${line.written}` }, el("td.number", i + 1), el("td.yaml", line.text), el("td.place", place));
  };
  return objects.map(({ lines }) => el("section.card", el("div.scroll", el("table.blame", el("tbody", lines.map(row))))));
}

async function stages(run, name, parameters) {
  const steps = (await get(["runs", run.id, "explain"], { object: name })).stories.flatMap((story) => story.steps);
  const detail = el("div.detail", { "aria-live": "polite" });
  const buttons = steps.map((step, i) =>
    el("button.step", { onclick: () => show(i), "data-row": `step ${i}` }, el("span.stage", step.stage), el("b", step.by ?? step.kind), el("code", step.at)));
  function show(at) {
    const { action, diff, changes, by, at: place } = steps[at];
    const move = (label, key, next) => el("button", { "data-key": key, title: `${label} (${key})`, disabled: !steps[next], onclick: () => show(next) }, label);
    note(to.object(run.id, name, { tab: "stages", step: at + 1 }));
    buttons.forEach((button, i) => (button.ariaPressed = String(i === at)));
    fill(detail,
      el("h3", badge(action), " by ", by ?? place, el("span.moves", move("Previous", "[", at - 1), move("Next", "]", at + 1))),
      diff ? unified(diff) : empty(changes ? "Only secret values changed." : "It selected this object, and changed nothing."));
  }
  show(steps[parameters.step - 1] ? parameters.step - 1 : 0);
  return el("section.card", el("div.panes.narrow", el("div.steps", buttons), detail));
}

async function history(run, name) {
  const { changes } = await get(["changes"], { ...run.object, object: name, limit: shownChanges });
  const linkTo = (change) => (isGone(change) ? to.run(change.run) : to.object(change.run, name, { tab: change.action === "patch" && "stages" }));
  const entry = (change) =>
    card([badge(change.action), " ", el("a.code", { href: linkTo(change), "data-row": change.run }, change.run)],
      [change.revision && [el("code", briefRevision(change.revision)), !change.applied && badge("waiting", "only rendered")], clock(change.time)], details(change));
  const more = changes.length === shownChanges && empty(`These are the newest ${shownChanges}. sluice log --object lists all.`);
  return changes.length ? [changes.reverse().map(entry), more] : el("section.card", empty("No kept run that you may read has changed it."));
}
