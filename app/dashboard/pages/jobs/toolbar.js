// Searching, filtering and ordering the jobs.

import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { capital, words } from "../../lib/format.js";
import { debounced } from "../../lib/timing.js";
import { segments, select } from "../../parts/controls.js";
import { icon } from "../../parts/icons.js";

const KINDS = [
  ["", "All kinds"],
  ["train,evaluate,export", "No predictions"],
  ["train", "Training"],
  ["evaluate", "Evaluations"],
  ["predict", "Predictions"],
  ["export", "Exports"],
];
const STATUSES = ["running", "queued", "paused", "succeeded", "failed", "cancelled"];
const ORDERS = {
  "-created": "Newest",
  created: "Oldest",
  "-best": "Best score",
  "-priority": "Priority",
  name: "Name",
  status: "Status",
};

export function toolbar(trainers, change, signal) {
  const { q, status = "", kind = "", trainer = "", sort = "-created" } = address().query;
  const search = h("input", {
    type: "search",
    value: q,
    maxlength: 200,
    placeholder: "Search by name, id or dataset",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
  });
  search.oninput = debounced(150, signal, () => change({ q: search.value.trim() }));
  const menu = (name, label, options, value) =>
    select(options, value, {
      name,
      "aria-label": label,
      onchange: ({ target }) => change({ [name]: target.value }),
    });
  return h(
    ".toolbar",
    h("label.search", icon("search"), search),
    segments(
      "Status",
      [["", "All"], ...STATUSES.map((each) => [each, capital(each)])],
      status,
      (value) => change({ status: value }),
    ),
    menu("kind", "Kind", KINDS, kind),
    menu(
      "trainer",
      "Trainer",
      [["", "All trainers"], ...trainers.map(({ name }) => [name, words(name)])],
      trainer,
    ),
    menu("sort", "Order", Object.entries(ORDERS), sort),
  );
}
