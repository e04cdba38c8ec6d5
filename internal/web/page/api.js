// No other origin can read a token. A Kubernetes token lasts as long as the tab.
// A link's token ends with the server's process, so all tabs may share it.
export const token = {
  get: () => sessionStorage.getItem("token") ?? localStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
  clear: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem("token")),
};

// takeLinkToken moves a link's token out of the address, so that the address can be shared. It reports whether there was one.
export function takeLinkToken() {
  const [, found] = location.hash.match(/^#token=(\w+)$/) ?? [];
  if (!found) return false;
  token.clear();
  localStorage.setItem("token", found);
  history.replaceState(null, "", "#/");
  return true;
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function address(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0)).toString();
  return path.map(encodeURIComponent).join("/") + (query && `?${query}`);
}

// Addresses are relative, so that the page also works below a proxy's prefix.
export async function get(path, parameters, signal) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(`api/v1/${address(path, parameters)}`, { headers, signal });
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Refusal(response.status, body?.error ?? `the server answered ${response.status}`);
  return body;
}

// unlessMissing turns the refusal of a request for something that is not there into a value.
export const unlessMissing = (value) => (error) => (error.status === 404 ? value : Promise.reject(error));
