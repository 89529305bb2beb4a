// Asking for a token.

import { setTitle } from "../lib/address.js";
import { read, token } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { logo } from "../parts/bar.js";
import { complaint, prose } from "../parts/basics.js";
import { input, labelled } from "../parts/controls.js";

const HELP =
  "Open the link that `traindock serve` printed, or paste a token. `traindock token` prints the server's own.";

export function signInPage({ root, signal }, enter, refusal) {
  const field = input("token", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const problem = h("div");
  const complain = (message) => fill(problem, complaint(message));

  async function onsubmit(event) {
    event.preventDefault();
    const typed = field.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[ -~]+$/.test(typed)) return complain("this is not a token");
    try {
      await read("me", { headers: { Authorization: `Bearer ${typed}` }, signal });
    } catch (error) {
      return complain(error.status === 401 ? "this token is wrong or revoked" : error.message);
    }
    token.set(typed);
    enter();
  }

  setTitle("Sign in");
  const intro = [logo(), h("h1", "Sign in to traindock"), h("p.muted", prose(HELP))];
  const controls = [labelled("Token", field), problem, h("button.button.primary", "Sign in")];
  fill(root, h("form.sign-in", { onsubmit }, intro, controls));
  if (refusal) complain(refusal.message);
  field.focus();
}
