// What needs a person, as sluice status prints it.
import { el } from "./dom.js";
import { to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { badge, card, copyable, facts, ownerLink, problem, runLink } from "./parts.js";
import { briefRevision, clock, count, describeRequest, requester } from "./words.js";

const shownItems = 20;

const revision = (text) => text && el("code", briefRevision(text));

const needsApproval = (owner) => (owner.fleet ? `${count(owner.held, "cluster")} would lose their workloads` : `${count(owner.held, "deletion")} held`);

// lists has the title of each list of the summary, and what to show of its owners.
const lists = {
  failures: ["Failures", failure],
  sources: ["Failing sources", failure],
  policies: ["Policies", (owner) => [owner.state === "failed" && problem(owner.message), owner.warnings?.map(({ message }) => el("p", message))]],
  changes: ["Held changes", heldChange],
  held: ["Held deletions", (owner) => el("p", el("a", { href: "#/held" }, needsApproval(owner)))],
  rollbacks: ["Rollbacks", (owner) => facts({ Applied: revision(owner.applied), "Of run": owner.rollback && runLink(owner.rollback.run), ...request(owner) })],
  suspended: ["Suspended", (owner) => facts({ Applied: revision(owner.applied), ...request(owner) })],
};

export function attention() {
  return Object.entries(lists).map(([name, [title, details]]) => {
    const items = feed.overview.summary[name] ?? [];
    const more = items.length > shownItems && el("p.body.faint", `And ${items.length - shownItems} more, in the lists below.`);
    return items.length > 0 && el(`div.attention.${name}`, card(title, items.length, items.slice(0, shownItems).map((item) => entry(item, details)), more));
  });
}

function entry(item, details) {
  const owner = feed.byName.get(nameOf(item));
  return el("article.body", el("h3", ownerLink(owner), " ", el("span.kind", owner.kind), " ", stateBadge(owner)), details(owner), blocked(item), item.next && copyable(item.next));
}

export const stateBadge = (owner) => badge(owner.state, owner.retrying && owner.state === "failed" ? "failing, retrying" : owner.state);

export const request = ({ request }) => ({ By: request && requester(request), Reason: request?.reason, Since: request?.time && clock(request.time) });

function blocked({ blocks = [] }) {
  return blocks.length > 0 && el("details.blocked", el("summary", `${blocks.length} waiting for it`), el("ul.names", blocks.map((key) => el("li", ownerLink(key), " ", el("span.faint", key.kind)))));
}

// nextFor returns the commands that the summary has for an owner.
export function nextFor(owner, ...names) {
  return names.flatMap((name) => feed.overview.summary[name] ?? []).filter((item) => item.next && nameOf(item) === nameOf(owner)).map((item) => copyable(item.next));
}

export function failure(owner) {
  const { reason, message, tried, applied, since, failure: run } = owner;
  const isApplied = run && run.applied?.run === run.run;
  const partly = run?.partlyApplied && ", and a part of a later render";
  return [
    problem(briefRevision(feed.overview.checkout ? message : `${reason}: ${message}`)),
    facts({
      "Failed at": revision(tried), [isApplied || !applied ? "Applied" : "Still applied"]: applied ? [revision(applied), partly] : run && "nothing",
      "Last healthy": isApplied && revision(run.healthy?.revision), Since: since && clock(since), Run: run && runLink(run.run),
    }),
    run?.changes && el("ul.suspects", run.changes.map(suspect), run.moreChanges && el("li.faint", `and ${run.moreChanges} more`)),
    isApplied && run.healthy && !run.changes && el("p.faint", "No object has changed since the last healthy run."),
  ];
}

export function heldChange({ change: { digest, revision: held, since, until, holds, approvals = [], comparisons = [], changes, hasMoreChanges } }) {
  const diff = ({ from = "nothing", to: id, cluster }) => [el("a.button", { href: to.compare(from, id) }, cluster ? `The diff for ${cluster}` : "The whole diff"), " "];
  return [
    el("ul.holds", holds.map(({ policy, message }) => el("li", el("b", policy), `: ${message}`)), approvals.map((approval) => el("li.faint", describeRequest(approval)))),
    facts({ Revision: revision(held), Since: clock(since), "Next window": until && clock(until), Code: el("code", digest) }),
    changes && el("ul.suspects", changes.map(suspect), hasMoreChanges && el("li.faint", "and more")),
    comparisons.length > 0 && el("p", comparisons.slice(0, shownItems).map(diff)),
  ];
}

function suspect({ object, action, field, values, at, commits = [] }) {
  const commit = ({ hash, author, subject }, i) => [i > 0 && " or ", el("code", hash.slice(0, 8)), ` by ${author}: ${subject}`];
  return el("li",
    object && el("div", action && [badge(action), " "], el("code", [object, field].filter(Boolean).join(" ")), values && [" ", el("b", values)]),
    el("div.faint", at && el("code", at), at && commits.length > 0 && " · ", commits.map(commit)));
}
