// What the tables of jobs, sweeps, datasets, models and checkpoints share.

import { go } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { NONE, number } from "../lib/format.js";
import { when } from "./basics.js";

export const scoreCell = (value, metric) =>
  typeof value === "number" ? [h("b", number(value)), h("small", metric)] : h("span.muted", NONE);

export const progressCell = (bar, text) => h(".progress", bar, h("span", text));

export const createdCell = (thing, owner = thing.owner) => [
  when(thing.created_at),
  h("small", owner),
];

export const actionsColumn = (buttonsOf) => ({
  title: h("span.unseen", "Actions"),
  cell: (row) => h(".actions", buttonsOf(row)),
  class: "end",
});

/** A row's click handler, which leaves its controls and the selecting of text alone. */
export function opening(path) {
  return ({ target }) => {
    if (!target.closest("a, button, .pick") && getSelection().isCollapsed) go(path);
  };
}
