import { get, unlessMissing } from "./api.js";
import { el, fill } from "./dom.js";
import { grid } from "./grid.js";
import { here, to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { card, facts, finding, heading, live, ownerLink, problem, runBadge, runLink, tone } from "./parts.js";
import { briefRevision, clock, describeCommit, describeRequest, duration, fieldName, stateOf } from "./words.js";

// run draws the grid only when the run has got further, since that loses its filter and its place.
export async function run(id) {
  let shown = await get(["runs", id]);
  const rendered = el("div.stack", await render(shown));
  const draw = async () => {
    if (!shown.outcome) {
      const before = shown;
      shown = await get(["runs", id]);
      if (shown.stage !== before.stage) fill(rendered, await render(shown));
    }
    return [
      heading([ownerLink(shown.object)], `Run ${shown.id}`, runBadge(shown, stateOf(shown)), el("a.button", { href: to.compare("", shown.id) }, "What it changed")),
      newer(shown),
      el("section.card", el("div.body",
        facts({ Trigger: shown.trigger, Cluster: shown.target, Revision: shown.revision && el("code", briefRevision(shown.revision)), Started: clock(shown.started), Took: shown.took && duration(shown.took),
          "Reuses the render of": shown.events[0].reuses && runLink(shown.events[0].reuses) }),
        (shown.requests ?? []).map((request) => el("p.request", describeRequest(request), request.objects && el("span.faint", ` (${request.objects.join(", ")})`))),
        shown.gap && el("p.notice.refused", `The log has lost runs before this one, the last of them ${shown.gap.run}.`),
        shown.commits && el("ul.commits", shown.commits.map((commit) => el("li.commit", describeCommit(commit)))),
        shown.outcome === "failed" && problem(shown.message)),
        timeline(shown)),
    ];
  };
  return [await live(draw), rendered];
}

// newer points from an ended run to its owner's newest, if that is another.
export function newer(shown, link = to.run) {
  const newest = feed.byName.get(nameOf(shown.object))?.run;
  return shown.outcome && newest && newest !== shown.id && el("p.notice", "The newest run is ", el("a.code", { href: link(newest) }, newest), ".");
}

async function render(shown) {
  const found = await get(["runs", shown.id, "patches"]).catch(unlessMissing(null));
  if (!found) return [];
  const value = ({ path, value, layer, at }) => el("tr", el("td", el("code", fieldName(path))), el("td", el("code", JSON.stringify(value))), el("td", layer), el("td", el("code", at)));
  return [
    await grid(shown, found, here().parameters),
    found.findings.length > 0 && card("Findings", null, found.findings.map(finding)),
    found.values && card("Values", `over those of ${found.chart}`, el("div.scroll", el("table.list", el("tbody", found.values.map(value))))),
  ];
}

// timeline draws each stage's work as a bar. The gap before one is its wait in the queue.
function timeline({ events, started, waitsFor }) {
  const offset = (event) => Date.parse(event.time) - Date.parse(started);
  const whole = Math.max(offset(events.at(-1)), 1);
  const share = (ms) => `${(100 * Math.max(ms, 0)) / whole}%`;
  const stage = (event) => {
    const ms = (event.took ?? 0) / 1e6;
    return el("li",
      el("b", event.stage), el("div.track", el(`div.bar.${tone(event.outcome)}`, { style: { marginLeft: share(offset(event) - ms), width: share(ms) } })),
      el("span.number", duration(event.took)), el("span.message", { title: event.message }, event.attempt > 1 && `attempt ${event.attempt}: `, event.message));
  };
  const { route } = events[0];
  const ahead = waitsFor ? route.slice(route.indexOf(waitsFor)) : [];
  return el("ol.timeline", events.slice(1).map(stage), ahead.map((name) => el("li.ahead", el("b", name), el("div.track"), el("span"), el("span", name === waitsFor && "is next"))));
}
