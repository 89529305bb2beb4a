// The live table of jobs. The server filters, sorts and pages, so their number does not matter.

import { address, go, link, remember, setTitle } from "../lib/address.js";
import { list, read } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { NONE, capital, duration, number, plural, words } from "../lib/format.js";
import { nameOf, secondsLeft, secondsRun, waitOf } from "../lib/jobs.js";
import { debounced, poll } from "../lib/timing.js";
import { button, empty, heading, segments, select, table, when } from "../parts/basics.js";
import { COLOURS } from "../parts/board.js";
import { icon } from "../parts/icons.js";
import { percentDone, progressBar, statusBadge } from "../parts/status.js";
import { welcome } from "./welcome.js";

const FILTERS = ["q", "status", "kind", "trainer", "tag", "owner"];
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

/** It outlives the page, so that a look at one job does not undo it. */
const selected = new Set();

function progressCell(job) {
  const why = waitOf(job) ?? job.error?.message;
  if (why) return h("p.why", { class: job.status, title: why }, capital(why));
  return h(".progress", progressBar(job), h("span", percentDone(job)));
}

function timeCell(job) {
  const left = secondsLeft(job);
  if (left !== null) return `${duration(left)} left`;
  return h("span.muted", job.attempts.length ? duration(secondsRun(job)) : NONE);
}

function columnsOf({ sort = "-created" }, change, redraw) {
  const sortable = (title, first) => {
    const key = first.replace("-", "");
    const active = sort.replace("-", "") === key;
    const falling = sort.startsWith("-");
    const onclick = () => change({ sort: active ? (falling ? key : `-${key}`) : first });
    return {
      title: h(
        "button.sort",
        { type: "button", onclick },
        title,
        active && icon(falling ? "down" : "up"),
      ),
      sorted: active && (falling ? "descending" : "ascending"),
    };
  };
  const filter = (name, value, kind) =>
    h(
      `button.${kind}`,
      { type: "button", title: `Show only this ${name}`, onclick: () => change({ [name]: value }) },
      value,
    );
  const checkbox = (job) => {
    const checked = selected.has(job.id);
    const onchange = () => {
      selected[checked ? "delete" : "add"](job.id);
      redraw();
    };
    const disabled = !checked && selected.size >= COLOURS.length;
    return h("input", {
      type: "checkbox",
      "aria-label": `Select ${nameOf(job)}`,
      checked,
      disabled,
      onchange,
    });
  };
  const title = (job) => [
    h(
      ".title",
      h("a.name", { href: link(`/jobs/${job.id}`) }, nameOf(job)),
      job.tags.slice(0, 3).map((tag) => filter("tag", tag, "tag")),
    ),
    h(
      "small",
      [job.kind !== "train" && capital(job.kind), words(job.trainer), job.dataset]
        .filter(Boolean)
        .join(" · "),
    ),
  ];
  const best = ({ best }) =>
    best
      ? [h("b", number(best.value)), h("small", best.name.replace("validation/", ""))]
      : h("span.muted", NONE);
  return [
    { class: "pick", title: h("span.unseen", "Select"), cell: checkbox },
    { class: "job", ...sortable("Job", "name"), cell: title },
    { class: "state", ...sortable("Status", "status"), cell: statusBadge },
    { class: "course", title: "Progress", cell: progressCell },
    { class: "time number", title: "Time", cell: timeCell },
    { class: "best number", ...sortable("Best score", "-best"), cell: best },
    {
      class: "created number",
      ...sortable("Created", "-created"),
      cell: (job) => [when(job.created_at), h("small", filter("owner", job.owner, "plain"))],
    },
  ];
}

function rowProps(job) {
  const onclick = ({ target }) => {
    if (!target.closest("a, button, .pick") && getSelection().isCollapsed) go(`/jobs/${job.id}`);
  };
  return { key: job.id, class: selected.has(job.id) && "selected", onclick };
}

function toolbar(trainers, change, signal) {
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

function selectionBar(redraw) {
  const compare = link("/compare", { jobs: [...selected].join(",") });
  const clear = () => {
    selected.clear();
    redraw();
  };
  return h(
    ".selection",
    h("span", `${plural(selected.size, "job")} selected`),
    button("Clear", clear),
    button("Compare", compare, { symbol: "curve", class: "primary", "aria-keyshortcuts": "c" }),
  );
}

export async function jobsPage(page) {
  const { root, signal } = page;
  setTitle("Jobs");
  const trainers = await list("trainers", { signal });
  const tools = toolbar(trainers, change, signal);
  const body = h(".stack");
  const listing = h("div", heading("Jobs"), tools, body);
  const greeting = welcome(trainers);
  /** The cursors of the pages before this one. */
  let earlier = [];
  let found;

  function change(changes) {
    if (!changes.cursor) earlier = [];
    remember({ cursor: null, ...changes });
    if (changes.sort) tools.querySelector("[name=sort]").value = changes.sort;
    refresh();
  }

  function pager({ cursor }) {
    const turn = (to) => {
      change({ cursor: to });
      scrollTo(0, 0);
    };
    const back = button(earlier.length ? "Previous" : "First", () => turn(earlier.pop()), {
      disabled: !cursor,
      key: "back",
    });
    const onward = () => {
      if (found.next === address().query.cursor) return;
      earlier.push(cursor);
      turn(found.next);
    };
    const next = button("Next", onward, { disabled: !found.next });
    return (cursor || found.next) && h("nav.pager", { "aria-label": "Pages" }, back, next);
  }

  function redraw() {
    const { query } = address();
    const narrowed = [...FILTERS, "cursor"].some((name) => query[name]);
    const shown = found.items.length || narrowed ? listing : greeting;
    if (shown.parentNode !== root) fill(root, shown);
    const chip = (name) =>
      query[name] &&
      button(`${capital(name)}: ${query[name]}`, () => change({ [name]: null }), {
        symbol: "close",
      });
    const rows = found.items.length
      ? table(columnsOf(query, change, redraw), found.items, rowProps)
      : empty("search", "No job matches", null, button("Show all jobs", link("/jobs")));
    patch(
      body,
      h(".actions", chip("tag"), chip("owner")),
      h(".panel.jobs", rows),
      pager(query),
      selected.size > 0 && selectionBar(redraw),
    );
  }

  const refresh = poll(page, 2000, async () => {
    const { hash } = location;
    const wanted = [...FILTERS, "sort", "cursor"].map((name) => [name, address().query[name]]);
    const query = { ...Object.fromEntries(wanted), kind: address().query.kind?.split(",") };
    const answer = await read("jobs", { query, signal });
    if (hash !== location.hash) return;
    found = answer;
    redraw();
  });
}
