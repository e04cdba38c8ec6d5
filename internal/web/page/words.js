export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : /ch$/.test(noun) ? "es" : "s"}`;

// briefRevision also shortens those that a message names.
export const briefRevision = (text = "") => text.replace(/sha\d+:([0-9a-f]{8})[0-9a-f]{32,}/g, "$1");

export const shortName = (key) => (key.kind === "Folder" ? "the folder itself" : `${key.namespace}/${key.name}`);

export const clock = (time) => new Date(time).toLocaleString("sv");

export function duration(nanoseconds = 0) {
  const ms = nanoseconds / 1e6;
  if (ms < 1000) return `${Math.max(Math.round(ms), 1)} ms`;
  return ms < 90_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

// fieldName turns /spec/ports/0/name into spec.ports[0].name.
export function fieldName(pointer) {
  const keys = pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return keys.map((key) => (/^\d+$|[./]/.test(key) ? `[${key}]` : `.${key}`)).join("").replace(/^\./, "");
}

export const stateOf = (run) => (run.outcome === "failed" ? `failed in ${run.stage}` : (run.outcome ?? `waits for ${run.waitsFor}`));

// requester names who has made a request, and says how far that can be trusted.
export function requester({ user, vouched, commit, manager }) {
  if (commit) return `${user}, in commit ${commit.slice(0, 8)}`;
  if (user) return vouched ? user : `${user} (claimed)`;
  if (manager === "sluice-policy") return "a ChangePolicy";
  return manager ? `someone with ${manager}` : "someone";
}

export function describeRequest(request) {
  const what = {
    "approve-deletions": "Deletions approved", "roll-back": "Rolled back", "end-rollback": "Rollback ended", "edit-spec": `${request.subject} edited in the cluster`,
    "approve-wave": `Wave ${request.subject} approved`, "skip-failure": `Failure of ${request.subject} skipped`, "remove-clusters": "Removal approved",
    "approve-change": `Change ${request.subject} approved under ${request.policy}`, override: `Policy ${request.policy} overridden for change ${request.subject}`,
  }[request.action];
  return `${what ?? request.action} by ${requester(request)}${request.reason ? `: ${request.reason}` : ""}`;
}

export function describeCommit({ hash, author, subject, signer, verified }) {
  const signed = signer && (verified ? `, signed with ${signer}` : `, with an unverified signature of ${signer}`);
  return `${hash.slice(0, 8)} by ${author}${signed ?? ""}: ${subject}`;
}
