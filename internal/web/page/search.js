import { get, unlessMissing } from "./api.js";
import { el, fill } from "./dom.js";
import { to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { problem } from "./parts.js";
import { shortName } from "./words.js";

const shownOwners = 8;

export function startSearch(input, list) {
  let chosen = 0;
  // drawn settles once the list is that of the newest text.
  let drawn = Promise.resolve();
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
  async function search(text) {
    fill(list, el("p.empty", "Searching…"));
    show(text !== "");
    if (!text) return;
    const { matches, hasMore, error } = await find(text);
    if (text !== input.value.trim()) return;
    fill(list,
      matches.map(([href, name, aside], i) => el("a", { href, role: "option", id: `match-${i}`, tabindex: "-1" }, el("span", name), el("small", aside))),
      error && problem(`The search has failed: ${error.message}`),
      hasMore && el("p.empty.more", "There are more. Type more of the name."),
      !matches.length && !error && el("p.empty", "Nothing matches."));
    choose(0);
  }
  async function open() {
    const text = input.value;
    await drawn;
    if (text === input.value && !list.hidden) options()[chosen]?.click();
  }
  input.addEventListener("input", () => (drawn = search(input.value.trim())));
  input.addEventListener("keydown", (event) => {
    const act = { ArrowDown: () => choose(chosen + 1), ArrowUp: () => choose(chosen - 1), Enter: open, Escape: () => input.blur() }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  });
  input.addEventListener("blur", () => show(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the blur would hide what is being clicked
  list.addEventListener("click", ({ target }) => {
    if (!target.closest("a")) return;
    input.value = "";
    input.blur();
  });
}

async function find(text) {
  const words = text.toLowerCase().split(/\s+/);
  const owners = [...feed.byName.values()].filter((owner) => words.every((word) => nameOf(owner).toLowerCase().includes(word)));
  // A word such as "cafe" may be an id, or that of a run which is another's.
  const noRun = (error) => (error.status === 403 ? null : unlessMissing(null)(error));
  const answers = await Promise.allSettled([/^[0-9a-f-]+$/.test(text) && get(["runs", text]).catch(noRun), get(["objects"], { q: text })]);
  const [run, found] = answers.map((answer) => answer.value);
  const objectMatch = ({ object, owner, run, refused }) => {
    const remark = refused && (refused === run ? ", refused" : ", as applied; a newer render was refused");
    return [to.object(run, object), object, `in ${shortName(owner)}${remark ?? ""}`];
  };
  return {
    matches: [
      ...(run ? [[to.run(run.id), `Run ${run.id}`, shortName(run.object)]] : []),
      ...owners.slice(0, shownOwners).map((owner) => [to.owner(owner), shortName(owner), owner.kind]),
      ...(found?.objects ?? []).map(objectMatch),
    ],
    hasMore: owners.length > shownOwners || found?.more,
    error: answers.find((answer) => answer.reason)?.reason,
  };
}
