// Each view has all its state in its address, so any link can be shared.
import { address } from "./api.js";

const link = (path, parameters) => `#/${address(path, parameters)}`;

export const to = {
  overview: (parameters) => link([], parameters),
  owner: (key) => link(["of", key.kind, key.namespace, key.name], { cluster: key.cluster !== "local" && key.cluster }),
  run: (id, parameters) => link(["runs", id], parameters),
  object: (id, name, parameters) => link(["runs", id, name], parameters),
  compare: (from, id) => link(["compare"], { from, to: id }),
};

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean).map(decodeURIComponent), parameters: Object.fromEntries(new URLSearchParams(query)) };
}

// note changes the address without drawing the view again.
export const note = (href) => history.replaceState(null, "", href);
