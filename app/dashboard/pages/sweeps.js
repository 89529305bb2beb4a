// The list of sweeps.

import { address, link, setTitle } from "../lib/address.js";
import { read } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { nameOf } from "../lib/jobs.js";
import { poll } from "../lib/timing.js";
import { button, code, empty, heading, table } from "../parts/basics.js";
import { createdCell, opening, progressCell, scoreCell } from "../parts/cells.js";
import { statusBadge, trialsBar } from "../parts/status.js";

const EXAMPLE = `traindock sweep - --watch <<END
job: {trainer: text_recognition, dataset: words, preset: small}
space:
  optimizer.lr: {low: 1e-4, high: 1e-2, log: true}
END`;

const title = (sweep) => [
  h(".title", h("a.name", { href: link(`/sweeps/${sweep.id}`) }, nameOf(sweep))),
  h("small", `${words(sweep.job.trainer)} · ${Object.keys(sweep.space).join(", ")}`),
];

const course = (sweep) =>
  progressCell(trialsBar(sweep), `${sweep.ended_trials}/${sweep.total_trials}`);

const best = ({ best_value: value, metric }) => scoreCell(value, metric.replace("validation/", ""));

const COLUMNS = [
  { class: "job", title: "Sweep", cell: title },
  { class: "state", title: "Status", cell: statusBadge },
  { class: "course", title: "Trials", cell: course },
  { class: "best number", title: "Best score", cell: best },
  { class: "created number", title: "Created", cell: createdCell },
];

const rowProps = ({ id }) => ({ key: id, onclick: opening(`/sweeps/${id}`) });

export function sweepsPage(page) {
  setTitle("Sweeps");
  const body = h(".stack");
  fill(page.root, heading("Sweeps"), body);

  const refresh = poll(page, 2000, async () => {
    const { cursor } = address().query;
    const { items, next } = await read("sweeps", { query: { cursor }, signal: page.signal });
    const note = "A sweep tries many settings, and stops the weak ones early.";
    patch(
      body,
      items.length
        ? h(".panel.jobs.sweeps", table(COLUMNS, items, rowProps))
        : h(".example", empty("search", "No sweeps yet", note), code(EXAMPLE)),
      (cursor || next) &&
        h(
          "nav.pager",
          { "aria-label": "Pages" },
          cursor && button("Newest", link("/sweeps")),
          next && button("Older", link("/sweeps", { cursor: next })),
        ),
    );
  });
  page.onMove = refresh;
}
