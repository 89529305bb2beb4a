// The rows of jobs, and those that are ticked to be compared.

import { link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { NONE, capital, duration, plural, words } from "../../lib/format.js";
import { nameOf, secondsLeft, secondsRun, waitOf } from "../../lib/jobs.js";
import { button, table } from "../../parts/basics.js";
import { COLOURS } from "../../parts/board.js";
import { createdCell, opening, progressCell, scoreCell } from "../../parts/cells.js";
import { icon } from "../../parts/icons.js";
import { percentDone, progressBar, statusBadge } from "../../parts/status.js";

/** It outlives the page, so that a look at one job does not undo it. */
const selected = new Set();

function courseCell(job) {
  const why = waitOf(job) ?? job.error?.message;
  if (why) return h("p.why", { class: job.status, title: why }, capital(why));
  return progressCell(progressBar(job), percentDone(job));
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
  const best = ({ best }) => scoreCell(best?.value, best?.name.replace("validation/", ""));
  return [
    { class: "pick", title: h("span.unseen", "Select"), cell: checkbox },
    { class: "job", ...sortable("Job", "name"), cell: title },
    { class: "state", ...sortable("Status", "status"), cell: statusBadge },
    { class: "course", title: "Progress", cell: courseCell },
    { class: "time number", title: "Time", cell: timeCell },
    { class: "best number", ...sortable("Best score", "-best"), cell: best },
    {
      class: "created number",
      ...sortable("Created", "-created"),
      cell: (job) => createdCell(job, filter("owner", job.owner, "plain")),
    },
  ];
}

const rowProps = ({ id }) => ({
  key: id,
  class: selected.has(id) && "selected",
  onclick: opening(`/jobs/${id}`),
});

/** `change` is given changes to the `query`; `redraw` is called when the selection changes. */
export const jobTable = (jobs, query, change, redraw) =>
  table(columnsOf(query, change, redraw), jobs, rowProps);

export function selectionBar(redraw) {
  if (!selected.size) return null;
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
