// Modal dialogs.

import { fill, h } from "../lib/dom.js";
import { button, complaint } from "./basics.js";

/** `content` is given a signal that is aborted when the dialog closes, and a way to close it. */
export function openDialog(title, content, { wide = false } = {}) {
  const closed = new AbortController();
  const close = () => dialog.close();
  const dialog = h("dialog", { class: wide && "wide", "aria-label": title });
  const dismiss = button("Close", close, { symbol: "close", bare: true, class: "dismiss" });
  fill(dialog, h("h2", title), content(closed.signal, close), dismiss);
  dialog.onclose = () => {
    closed.abort();
    dialog.remove();
  };
  addEventListener("hashchange", close, { signal: closed.signal });
  document.body.append(dialog);
  dialog.showModal();
}

/** A form that stays open, with the reason, until `submit(values, signal)` has succeeded. */
export function ask({ title, content, verb, danger = false, submit }) {
  openDialog(title, (signal, close) => {
    const problem = h("div");
    const confirm = h("button.button", { class: danger ? "danger" : "primary" }, verb);
    const onsubmit = async (event) => {
      event.preventDefault();
      if (confirm.ariaBusy) return;
      confirm.ariaBusy = "true";
      fill(problem);
      try {
        await submit(Object.fromEntries(new FormData(event.target)), signal);
        close();
      } catch (error) {
        fill(problem, complaint(error.message));
        confirm.ariaBusy = null;
      }
    };
    return h("form", { onsubmit }, content, problem, h(".actions", button("Back", close), confirm));
  });
}

export function askToDelete(what, consequence, submit) {
  const content = h("p.muted", consequence);
  ask({ title: `Delete ${what}?`, content, verb: "Delete", danger: true, submit });
}
