import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { shortName } from "./words.js";

const shownOwners = 8;

export function startSearch(input, list) {
  let chosen = 0;
  const options = () => [...list.querySelectorAll("a")];
  const choose = (index) => {
    chosen = Math.max(0, Math.min(index, options().length - 1));
    options().forEach((option, i) => (option.ariaSelected = String(i === chosen)));
    options()[chosen]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", options()[chosen]?.id ?? "");
  };
  const show = (shown) => {
    list.hidden = !shown;
    input.ariaExpanded = String(shown);
  };
  input.addEventListener("input", async () => {
    const text = input.value.trim();
    const found = text ? await find(text) : [];
    if (text !== input.value.trim()) return;
    fill(list, found.map(([href, name, aside], i) => el("a", { href, role: "option", id: `match-${i}`, tabindex: "-1" }, el("span", name), el("small", aside))), !found.length && el("p.empty", "Nothing matches."));
    show(text !== "");
    choose(0);
  });
  input.addEventListener("keydown", (event) => {
    const act = { ArrowDown: () => choose(chosen + 1), ArrowUp: () => choose(chosen - 1), Enter: () => list.hidden || options()[chosen]?.click(), Escape: () => input.blur() }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  });
  input.addEventListener("blur", () => show(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the blur would hide what is being clicked
  list.addEventListener("click", () => {
    input.value = "";
    input.blur();
  });
}

async function find(text) {
  const words = text.toLowerCase().split(/\s+/);
  const owners = (feed.overview?.owners ?? []).filter((owner) => words.every((word) => nameOf(owner).toLowerCase().includes(word)));
  const [run, found] = await Promise.allSettled([/^[0-9a-f-]+$/.test(text) && get(["runs", text]), get(["objects"], { q: text })]);
  return [
    ...(run.value ? [[to.run(run.value.id), `Run ${run.value.id}`, shortName(run.value.object)]] : []),
    ...owners.slice(0, shownOwners).map((owner) => [to.owner(owner), shortName(owner), owner.kind]),
    ...(found.value?.objects ?? []).map(({ object, owner, run }) => [to.object(run, object), object, `in ${shortName(owner)}`]),
  ];
}
