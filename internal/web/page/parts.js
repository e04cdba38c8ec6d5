// What several views show alike.
import { el } from "./dom.js";
import { to } from "./links.js";
import { feed } from "./overview-feed.js";
import { shortName } from "./words.js";

const tones = {
  good: ["ready", "succeeded", "applied", "Healthy", "create", "created"],
  busy: ["progressing", "Updating", "Soaking", "deferred", "update", "changed", "patch", "repair", "Moving", "Due"],
  warn: ["waiting", "warning", "overridden", "unmatched", "orphan", "gone", "Unreachable", "DeletionsHeld", "Held", "Undecided", "Leaving"],
  bad: ["failed", "Failed", "delete", "deleted", "replace", "refused"],
};

export const tone = (word) => Object.keys(tones).find((name) => tones[name].includes(word)) ?? "calm";

export const badge = (word, text = word) => el(`span.badge.${tone(word)}`, text);

export const runBadge = (run, text) => badge(run.outcome ?? "progressing", text);

export const card = (title, aside, ...content) => el("section.card", el("header", el("h2", title), aside && el("div.aside", aside)), content);

export const empty = (text) => el("p.empty", text);

export const problem = (text) => el("pre.problem", { role: "alert" }, text);

export const facts = (pairs) => el("dl.facts", Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => el("div", el("dt", name), el("dd", value))));

export function heading(trail, title, ...beside) {
  document.title = `${title} · Sluice`;
  const crumbs = [el("a", { href: to.overview() }, "Overview"), ...trail];
  return el("div.heading", el("nav.trail", { "aria-label": "Trail" }, crumbs.map((crumb) => [crumb, el("span", "/")])), el("div.title", el("h1", title), beside));
}

export const ownerLink = (key) => el("a", { href: to.owner(key) }, shortName(key));

export const runLink = (id) => el("a.code", { href: to.run(id) }, id);

export function finding({ severity = "warning", code, at, message, fix }) {
  return el(`article.finding.${tone(severity)}`,
    el("div.where", badge(severity, code), el("code", at)), el("p", message), fix && el("p.fix", el("b", "Fix: "), fix));
}

export function copyable(text) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  return el("div.command", el("code", text), navigator.clipboard && el("button", { onclick: copy }, "Copy"));
}

// live draws a part again for each new overview, for as long as it is on the page.
export function live(draw) {
  const node = el("div");
  let latest = 0;
  const update = async () => {
    const turn = ++latest;
    const content = await Promise.resolve().then(draw).catch((error) => problem(error.message));
    if (turn !== latest) return;
    const focused = node.contains(document.activeElement) && document.activeElement.dataset.row;
    node.replaceChildren(el("div.stack", content));
    [...node.querySelectorAll("[data-row]")].find((row) => row.dataset.row === focused)?.focus({ preventScroll: true });
  };
  feed.addEventListener("change", update, { signal: leaving.signal });
  return update().then(() => Object.assign(node, { update }));
}

let leaving = new AbortController();

// leave ends the updates of the view that is being replaced.
export function leave() {
  leaving.abort();
  leaving = new AbortController();
}
