import { token } from "./api.js";
import { el, fill } from "./dom.js";
import { card, copyable, problem } from "./parts.js";

// signIn shows a form in place, and returns once it has been given a token.
export function signIn(place, refusal) {
  const refused = token.get();
  token.clear();
  return new Promise((done) => {
    const input = el("input", { type: "password", id: "token", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
    const submit = (event) => {
      event.preventDefault();
      done(token.set(input.value.trim()));
    };
    fill(place, el("form.sign-in", { onsubmit: submit }, card("Sign in", null, el("div.body",
      refused && problem(refusal.message),
      el("p", "If sluice printed a link when it started, open that link."),
      el("p", "In a cluster, this page also shows what a Kubernetes token may read. To make one for a ServiceAccount:"),
      copyable("kubectl -n NAMESPACE create token NAME"),
      el("label", { for: "token" }, "Token"), input, el("button.primary", "Sign in")))));
    input.focus();
  });
}
