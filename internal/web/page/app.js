import { takeLinkToken, token } from "./api.js";
import { compare } from "./compare.js";
import { el, fill } from "./dom.js";
import { held } from "./held.js";
import { startKeys } from "./keys.js";
import { here } from "./links.js";
import { object } from "./object.js";
import { feed, follow, staleness } from "./overview-feed.js";
import { overview } from "./overview.js";
import { owner } from "./owner.js";
import { heading, leave, problem } from "./parts.js";
import { run } from "./run.js";
import { startSearch } from "./search.js";
import { signIn } from "./sign-in.js";
import { clock } from "./words.js";

const byId = (id) => document.getElementById(id);
const main = byId("view");

async function view() {
  const { path: [name, ...rest], parameters } = here();
  if (!name) return overview(parameters);
  if (name === "held") return held();
  if (name === "compare") return compare(parameters);
  if (name === "runs" && rest.length === 1) return run(rest[0]);
  if (name === "runs" && rest.length === 2) return object(rest[0], rest[1], parameters);
  if (name === "of" && rest.length === 3) return owner({ cluster: parameters.cluster ?? "local", kind: rest[0], namespace: rest[1], name: rest[2] });
  throw new Error("There is no such view.");
}

let latest = 0;

async function draw() {
  if (!feed.overview) return;
  const turn = ++latest;
  leave();
  main.ariaBusy = "true";
  const content = await view().catch((error) => [heading([], "This cannot be shown"), problem(error.message)]);
  if (turn !== latest) return;
  fill(main, content).ariaBusy = "false";
  if (!document.activeElement.matches("input")) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function showLink() {
  const { trouble, overview } = feed;
  const signedOut = trouble?.status === 401;
  const stale = !signedOut && staleness();
  const text = stale || trouble ? "Stale" : "Live";
  fill(byId("link"), !signedOut && text).className = text === "Live" ? "good" : "bad";
  fill(byId("stale"), stale && [el("b", `Stale since ${clock(stale.since)}: `), `${stale.why}.`]).hidden = !stale;
  byId("sign-out").hidden = !token.get() || !overview;
  byId("to-held").hidden = Boolean(overview?.checkout);
  fill(byId("held-count"), overview?.owners.reduce((sum, one) => sum + (one.held ?? 0), 0) || "");
  if (trouble && !overview) fill(main, problem(trouble.message));
}

takeLinkToken();
startKeys();
startSearch(byId("search"), byId("matches"));
addEventListener("hashchange", () => (takeLinkToken() ? location.reload() : draw()));
feed.addEventListener("link", showLink);
byId("sign-out").addEventListener("click", () => location.reload(token.clear()));
for (;;) {
  feed.addEventListener("change", draw, { once: true });
  const refusal = await follow();
  feed.overview = null;
  latest++;
  leave();
  await signIn(main, refusal);
}
