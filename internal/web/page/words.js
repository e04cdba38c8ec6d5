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

// command quotes what a shell would else read as more than a word.
export const command = (...words) => words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");

export const stateOf = (run) => (run.outcome === "failed" ? `failed in ${run.stage}` : (run.outcome ?? `waits for ${run.waitsFor}`));
