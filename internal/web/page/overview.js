import { el } from "./dom.js";
import { waves } from "./fleet.js";
import { heldCount } from "./held.js";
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
  };
  const [tiles, fleets, tree] = await Promise.all([
    live(() => summary(parameters.show, set)),
    live(() => feed.overview.owners.filter((owner) => owner.fleet).map(waves)),
    live(() => rows(parameters, () => set({}))),
  ]);
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: parameters.q, oninput: ({ target }) => set({ q: target.value }) });
  const { checkout } = feed.overview;
  return [tiles, fleets, card(checkout ? `Rendered from ${checkout}` : "Kustomizations and releases", filter, tree)];
}

function summary(chosen, set) {
  const { checkout, error } = feed.overview;
  const owners = feed.overview.owners.filter((owner) => !owner.fleet);
  const labels = { ready: checkout ? "Rendered" : "Ready", progressing: !checkout && "Under way", failed: "Failed", warning: "With warnings" };
  const tile = (name, label, n) =>
    el(`button.tile.${n ? tone(name) : "calm"}`, { "aria-pressed": String(chosen === name), "data-row": label, onclick: () => set({ show: chosen === name ? undefined : name }) },
      el("b", n.toLocaleString("en")), label);
  return [
    error && problem(error),
    el("div.tiles", tile(undefined, "All", owners.length), Object.keys(filters).map((name) => labels[name] && tile(name, labels[name], owners.filter(filters[name]).length))),
  ];
}

// rows lists the owners that match, below all their ancestors.
function rows({ q = "", show }, redraw) {
  const { owners } = feed.overview;
  const narrowed = q || filters[show];
  const matches = (owner) => (filters[show]?.(owner) ?? true) && nameOf(owner).toLowerCase().includes(q.toLowerCase());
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
  const warnings = (owner.warnings?.length ?? 0) + (owner.moreWarnings ?? 0);
  const held = heldCount(owner);
  const state = feed.overview.checkout && owner.state === "ready" ? "rendered" : owner.state;
  return el("div.row",
    el("div.name", { style: { paddingLeft: `${depth * 22}px` } },
      toggle ? el("button.fold", { onclick: toggle, "aria-expanded": String(!closed), "aria-label": `Children of ${name}`, "data-row": `fold ${name}` }) : el("span.fold"),
      el("a", { href: to.owner(owner), "data-row": name, title: name }, shortName(owner)),
      owner.kind !== "Kustomization" && el("span.kind", owner.kind),
      depth === 0 && feed.overview.checkout && owner.cluster !== "local" && el("span.kind", owner.cluster)),
    el("div", badge(owner.state, state)),
    el("div.remarks",
      warnings > 0 && badge("warning", count(warnings, "warning")), held > 0 && badge("Held", `${held} held`), owner.rollback && badge("waiting", "rolled back"),
      el("span.message", { title: owner.message }, owner.state === "ready" ? owner.warnings?.[0].message : briefRevision(owner.message))),
    el("div.number", !owner.fleet && count(owner.objects, "object")),
    el("code.revision", { title: owner.revision }, briefRevision(owner.revision)));
}
