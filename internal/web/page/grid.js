// A run's patches against its objects.
import { get } from "./api.js";
import { unified } from "./diff.js";
import { el, fill } from "./dom.js";
import { note, to } from "./links.js";
import { badge, card, empty, problem, tone } from "./parts.js";
import { count } from "./words.js";

const rowsAtOnce = 200;

// A verdict has a sign too, for those who cannot tell the colours apart.
const signs = { applied: "●", overridden: "◐", unchanged: "○", failed: "✕" };

export async function grid({ id, object: owner }, { objects, others, patches }, parameters) {
  const touched = (name) => patches.some((patch) => Object.hasOwn(patch.cells, name));
  const names = [...objects, ...others].sort((a, b) => touched(b) - touched(a));
  const unrendered = new Set(others);
  const body = el("tbody");
  const detail = el("div.detail", { "aria-live": "polite" });
  let [chosen, filter, limit] = [{ patch: Number(parameters.patch), object: parameters.object }, "", rowsAtOnce];

  async function open(cell) {
    chosen = cell;
    note(to.run(id, cell));
    for (const button of body.querySelectorAll(".cell")) button.ariaPressed = String(button.dataset.row === `${cell.patch} ${cell.object}`);
    const content = await change(id, cell, patches[cell.patch]);
    if (chosen === cell) fill(detail, content).scrollIntoView({ block: "nearest" });
  }
  const cell = (object, { cells, at }, patch) => Object.hasOwn(cells, object) &&
    el(`button.cell.${tone(cells[object])}`, {
      title: `${at}: ${cells[object]}`, "aria-label": `${at} on ${object}: ${cells[object]}`, "data-row": `${patch} ${object}`,
      "aria-pressed": String(chosen.patch === patch && chosen.object === object), onclick: () => open({ patch, object }),
    }, signs[cells[object]]);
  const row = (name) => el("tr",
    el("th", { scope: "row" }, el("a", { href: to.object(id, name, { tab: unrendered.has(name) && "stages" }), "data-row": name }, name)),
    patches.map((patch, i) => el("td", cell(name, patch, i))));
  function draw() {
    const found = names.filter((name) => name.toLowerCase().includes(filter));
    const more = found.length > limit && el("button", { onclick: () => draw((limit += 5 * rowsAtOnce)) }, `Show more of ${count(found.length, "object")}`);
    fill(body, found.slice(0, limit).map(row), more && el("tr", el("th", more)));
  }

  draw();
  fill(detail, patches[chosen.patch] ? await change(id, chosen, patches[chosen.patch]) : empty(patches.length ? "Choose a cell to see what the patch did there." : "This run has no patches."));
  const head = el("tr", el("th", "Object"), patches.map((patch, i) => el("th", { scope: "col", title: patch.at }, number(patch, i))));
  const search = el("input", { type: "search", placeholder: "Filter objects", "aria-label": "Filter objects", oninput: ({ target }) => draw((filter = target.value.toLowerCase())) });
  return card(`${count(patches.length, "patch")} against ${count(names.length, "object")}`, search,
    patches.length > 0 && el("div.scroll.legend", el("table.list", el("tbody", patches.map(legend(owner.cluster))))),
    el("div.panes", el("div.scroll", el("table.grid", el("thead", head), body)), detail));
}

// A patch that selects nothing here has the verdict of the runs that it is handed down to.
function verdictOf({ verdict, below }) {
  if (verdict !== "idle" || !below) return verdict;
  return below.some((use) => use.verdict === "applied") ? "applied" : below[0].verdict;
}

const number = (patch, i) => el(`span.ordinal.${tone(verdictOf(patch))}`, i + 1);

const legend = (cluster) => (patch, i) => {
  const use = ({ kind, name: both, matched }) => {
    const [namespace, name] = both.split("/");
    return el("div", "in ", el("a", { href: to.owner({ cluster, kind, namespace, name }) }, both), `: ${matched.length > 3 ? count(matched.length, "object") : matched.join(", ")}`);
  };
  const verdict = verdictOf(patch);
  return el("tr",
    el("td", number(patch, i), " ", el("code", patch.at)), el("td", badge(verdict, verdict === patch.verdict ? verdict : `${verdict} below`)),
    el("td.faint", `${patch.stage} stage`), el("td.faint.wide", el("code", patch.target ?? patch.file), patch.below?.map(use)));
};

async function change(id, { patch: index, object }, patch) {
  const title = el("h3", number(patch, index), " ", el("code", patch.at), " on ", el("a", { href: to.object(id, object, { tab: "stages" }) }, object), " ", badge(patch.cells[object]));
  if (patch.verdict === "failed") return [title, empty("The patch failed, and the run with it.")];
  const step = ({ diff, changes }) => (diff ? unified(diff) : empty(changes ? "Only secret values changed." : "It selected this object, and changed nothing."));
  return [title, await get(["runs", id, "patches", index], { object }).then(({ steps }) => steps.map(step), (error) => problem(error.message))];
}
