import { attention, stateBadge } from "./attention.js";
import { el } from "./dom.js";
import { waves } from "./fleet.js";
import { note, to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { badge, card, empty, live, problem, tone } from "./parts.js";
import { briefRevision, count, shortName } from "./words.js";

const filters = {
  ready: (owner) => owner.state === "ready",
  progressing: (owner) => ["progressing", "waiting"].includes(owner.state),
  failed: (owner) => owner.state === "failed",
  warning: (owner) => owner.warnings?.length > 0,
};

// folded outlasts the view. It has the owners whose children were shown or hidden by hand.
const folded = new Map();

export async function overview(parameters) {
  document.title = "Sluice";
  const set = (change) => {
    note(to.overview(Object.assign(parameters, change)));
    tiles.update();
    tree.update();
    sources.update();
  };
  const [tiles, urgent, fleets, tree, sources] = await Promise.all([
    live(() => summary(parameters.show, set)),
    live(() => !feed.overview.checkout && attention()),
    live(() => feed.overview.owners.filter((owner) => owner.fleet).map(waves)),
    live(() => rows(parameters, () => set({}))),
    live(() => sourceRows(parameters)),
  ]);
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: parameters.q, oninput: ({ target }) => set({ q: target.value }) });
  const { checkout } = feed.overview;
  return [tiles, urgent, fleets, card(checkout ? `Rendered from ${checkout}` : "Kustomizations and releases", filter, tree), sources];
}

function summary(chosen, set) {
  const { checkout, error, unchecked } = feed.overview;
  const owners = [...feed.overview.owners, ...feed.overview.sources];
  const labels = { ready: checkout ? "Rendered" : "Ready", progressing: !checkout && "Under way", failed: "Failed", warning: "With warnings" };
  const tile = (name, label, n) =>
    el(`button.tile.${n ? tone(name) : "calm"}`, { "aria-pressed": String(chosen === name), "data-row": label, onclick: () => set({ show: chosen === name ? undefined : name }) },
      el("b", n.toLocaleString("en")), label);
  return [
    error && problem(error),
    unchecked.map((what) => el("p.notice", `Not checked: ${what}.`)),
    el("div.tiles", tile(undefined, "All", owners.length), Object.keys(filters).map((name) => labels[name] && tile(name, labels[name], owners.filter(filters[name]).length))),
  ];
}

const matching = ({ q = "", show }) => (owner) => (filters[show]?.(owner) ?? true) && nameOf(owner).toLowerCase().includes(q.toLowerCase());

function sourceRows(parameters) {
  const sources = feed.overview.sources.filter(matching(parameters));
  return sources.length > 0 && card("Sources", null, el("div.tree.sources", sources.map((owner) => row({ owner, depth: 0 }))));
}

// rows lists the owners that match, below all their ancestors.
function rows({ q = "", show }, redraw) {
  const { owners } = feed.overview;
  const narrowed = q || filters[show];
  const matches = matching({ q, show });
  const children = Map.groupBy(owners, (owner) => (feed.byName.has(nameOf(owner.parent)) ? nameOf(owner.parent) : ""));
  const seen = new Set();
  const visit = (owner, depth) => {
    const name = nameOf(owner);
    if (seen.has(name)) return [];
    seen.add(name);
    const below = (children.get(name) ?? []).flatMap((child) => visit(child, depth + 1));
    const closed = !narrowed && (folded.get(name) ?? Boolean(owner.fleet));
    const toggle = below.length > 0 && (() => redraw(folded.set(name, !closed)));
    return below.length || matches(owner) ? [{ owner, depth, closed, toggle }, ...(closed ? [] : below)] : [];
  };
  const shown = [...(children.get("") ?? []), ...owners].flatMap((owner) => visit(owner, 0)); // owners in a cycle have no root
  if (!shown.length) return empty(owners.length ? "Nothing matches." : "There are no Kustomizations that you may list.");
  return el("div.tree", shown.map(row));
}

function row({ owner, depth, closed, toggle }) {
  const name = nameOf(owner);
  const { checkout } = feed.overview;
  const warnings = (owner.warnings?.length ?? 0) + (owner.moreWarnings ?? 0);
  const hasObjects = ["Kustomization", "HelmRelease", "ResourceSet", "Folder"].includes(owner.kind);
  return el(owner.state === "failed" ? "div.row.failed" : "div.row",
    el("div.name", { style: { paddingLeft: `${depth * 22}px` } },
      toggle ? el("button.fold", { onclick: toggle, "aria-expanded": String(!closed), "aria-label": `Children of ${name}`, "data-row": `fold ${name}` }) : el("span.fold"),
      el("a", { href: to.owner(owner), "data-row": name, title: name }, shortName(owner)),
      owner.kind !== "Kustomization" && el("span.kind", owner.kind),
      depth === 0 && checkout && owner.cluster !== "local" && el("span.kind", owner.cluster)),
    el("div", checkout && owner.state === "ready" ? badge("ready", "rendered") : stateBadge(owner)),
    el("div.remarks",
      warnings > 0 && badge("warning", count(warnings, "warning")), owner.held > 0 && badge("Held", `${owner.held} held`), owner.rolledBack && badge("waiting", "rolled back"),
      el("span.message", { title: owner.message }, owner.state === "ready" ? owner.warnings?.[0].message : briefRevision(owner.message))),
    el("div.number", hasObjects && count(owner.objects, "object")),
    revisions(owner));
}

// revisions keeps the one that has failed apart from the one that the cluster has.
function revisions({ state, revision, tried, applied, failure }) {
  if (state !== "failed" || !(tried || applied)) return el("code.revision", { title: revision }, briefRevision(revision));
  const isApplied = failure && failure.applied?.run === failure.run;
  return el("div.revision",
    tried && el("div", { title: tried }, "failed at ", el("code", briefRevision(tried))),
    applied && !isApplied && el("div", { title: applied }, el("code", briefRevision(applied)), tried ? " is still applied" : " is the last"));
}
