const byId = (id) => document.getElementById(id);

function move(by) {
  const rows = [...document.querySelectorAll("main [data-row]:not(.fold, .tile)")];
  rows[Math.max(0, Math.min(rows.indexOf(document.activeElement) + by, rows.length - 1))]?.focus();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = dark ? "light" : "dark"));
}

const press = (selector) => () => document.querySelector(selector)?.click();

const actions = {
  "/": () => byId("search").focus(),
  j: () => move(1),
  k: () => move(-1),
  "[": press('[data-key="["]'),
  "]": press('[data-key="]"]'),
  o: press("#to-overview"),
  h: press("#to-held"),
  t: switchTheme,
  "?": () => byId("keys").showModal(),
};

export function startKeys() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  byId("theme").addEventListener("click", actions.t);
  byId("help").addEventListener("click", actions["?"]);
  addEventListener("keydown", (event) => {
    const shortcut = event.metaKey || (event.ctrlKey && !event.altKey); // both together are AltGr, which some layouts need for brackets
    if (shortcut || event.target.matches("input, select") || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
