// What runs have done to objects.
import { el } from "./dom.js";
import { describeCommit, describeRequest, fieldName } from "./words.js";

const value = (kind, absent, shown) => (absent ? el("span.faint", "none") : el(`code.${kind}`, { title: JSON.stringify(shown) }, JSON.stringify(shown)));

const commitsOf = ({ commits = [] }) => commits.map((commit, i) => el("div.commit", i > 0 ? "or " : "commit ", describeCommit(commit)));

const field = (change) =>
  el("tr", el("td", el("code", fieldName(change.field))),
    el("td.values", value("removed", change.op === "add", change.from), " → ", value("added", change.op === "remove", change.to)),
    el("td.faint.wide", change.cause, commitsOf(change)));

// details shows the fields of a change, or else its cause, and who has asked for it.
export function details(change) {
  const requests = (change.requests ?? []).map((request) => el("p.request", describeRequest(request)));
  const cause = !change.fields && change.cause && el("div.faint", change.cause, commitsOf(change));
  return [
    (cause || requests.length > 0) && el("div.body", cause, requests),
    change.fields && el("div.scroll", el("table.list", el("tbody", change.fields.map(field)))),
  ];
}

// isGone reports whether the run of a change no longer has its object.
export const isGone = ({ action }) => ["delete", "orphan", "gone", "release"].includes(action);
