// Short messages that go away by themselves.

import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "./icons.js";

const shelf = h(".toasts", { "aria-live": "polite" });

export function toast(message, { bad = false } = {}) {
  const note = h(
    ".toast",
    { class: bad && "bad" },
    icon(bad ? "alert" : "check"),
    capital(message),
  );
  if (!shelf.isConnected) document.body.append(shelf);
  shelf.append(note);
  setTimeout(() => note.remove(), bad ? 9000 : 3000);
}

/** A click handler that ignores further clicks while it works, and shows why it failed. */
export function acting(action) {
  return async ({ currentTarget: control }) => {
    if (control.busy) return;
    control.busy = true;
    control.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError") toast(error.message, { bad: true });
    } finally {
      control.busy = false;
      control.ariaBusy = null;
    }
  };
}
