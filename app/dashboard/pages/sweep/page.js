// One sweep: its trials from the best down, how each setting scores, and a grid's table.

import { link, setTitle } from "../../lib/address.js";
import { path, read } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { capital, count, literal, number, readable } from "../../lib/format.js";
import { isActive, nameOf } from "../../lib/jobs.js";
import { poll } from "../../lib/timing.js";
import { button, meter, panel, swatch, table } from "../../parts/basics.js";
import { Board, COLOURS } from "../../parts/board.js";
import { progressCell } from "../../parts/cells.js";
import { statusBadge } from "../../parts/status.js";
import { effects } from "./effects.js";
import { summary } from "./summary.js";

const FIRST_ROWS = 50;

function ranked({ trials, goal, best }) {
  const merit = ({ value }) => (value === null ? -Infinity : goal === "max" ? value : -value);
  const leads = ({ job }) => Boolean(job) && job === best;
  return trials.toSorted((a, b) => leads(b) - leads(a) || merit(b) - merit(a) || 0);
}

const settings = (keys) =>
  keys.map((key) => ({
    title: key,
    class: "setting",
    cell: ({ params }) => h("code", { title: literal(params[key]) }, readable(params[key])),
  }));

function trialTable(sweep, trials, drawn) {
  const name = ({ number: trial, job }) => [
    swatch(COLOURS[drawn.indexOf(job)] ?? "transparent"),
    h(job ? "a.name" : "span", { href: job && link(`/jobs/${job}`) }, `Trial ${trial}`),
  ];
  const course = ({ step, total_steps: total, status, error }) =>
    error
      ? h("p.why", { title: error.message }, capital(error.message))
      : total && progressCell(meter(step / total, "Progress", status), count(step));
  const score = ({ job, value }) =>
    h("span", { class: job && job === sweep.best && "winner" }, number(value));
  const columns = [
    { title: "Trial", class: "trial", cell: name },
    { title: sweep.metric, class: "number", cell: score },
    { title: "Status", cell: statusBadge },
    ...settings(Object.keys(sweep.space)),
    { title: "Steps", class: "course", cell: course },
  ];
  return table(columns, trials, ({ number: key }) => ({ key }));
}

function gridTable({ table: rows, space, metric }) {
  const twin = metric.replace(/^validation\//, "test/");
  const names = [metric, twin !== metric && rows.some(({ scores }) => scores[twin]) && twin];
  const spread = ({ mean, std } = {}) => [
    number(mean),
    typeof std === "number" && h("span.muted", ` ± ${number(Number(std.toPrecision(2)))}`),
  ];
  const counted = ({ scores, trials }) => `${scores[metric]?.count ?? 0} of ${trials.length}`;
  const columns = [
    ...settings(Object.keys(space).filter((key) => key !== "seed")),
    ...names
      .filter(Boolean)
      .map((title) => ({ title, class: "number", cell: ({ scores }) => spread(scores[title]) })),
    { title: "Succeeded", class: "number", cell: counted },
  ];
  return panel("Mean and standard deviation over seeds", table(columns, rows));
}

export function sweepPage(page, id) {
  const { root, signal } = page;
  const [top, curves, bottom] = [h(".stack"), h("div"), h(".stack")];
  fill(root, h(".stack.sweep", top, curves, bottom));
  /** A trial's job is read again only once the trial has changed. */
  const known = new Map();
  let board;
  let rows = FIRST_ROWS;

  async function jobOf(trial) {
    const state = JSON.stringify(trial);
    if (known.get(trial.job)?.state !== state) {
      known.set(trial.job, { state, job: await read(path`jobs/${trial.job}`, { signal }) });
    }
    return known.get(trial.job).job;
  }

  async function draw(sweep, trials) {
    if (!board) fill(curves, (board = new Board(page, [sweep.metric, "train/loss"])).element);
    try {
      await board.refresh(await Promise.all(trials.map(jobOf)));
    } catch (error) {
      if (error.status !== 404) throw error; // A job was deleted since the sweep was read.
    }
  }

  const refresh = poll(page, 2000, async () => {
    const sweep = await read(path`sweeps/${id}`, { signal });
    const trials = ranked(sweep);
    const leaders = trials.filter(({ job }) => job).slice(0, COLOURS.length);
    leaders.sort((a, b) => a.number - b.number);
    const ids = leaders.map(({ job }) => job);
    const trains = sweep.job.kind !== "evaluate";
    const showAll = () => {
      rows = Infinity;
      refresh();
    };
    setTitle(nameOf(sweep));
    const seeded = sweep.table && "seed" in sweep.space;
    patch(top, summary(sweep, ids, refresh), seeded && gridTable(sweep));
    patch(
      bottom,
      effects(sweep),
      panel(
        "Trials",
        trials.length
          ? trialTable(sweep, trials.slice(0, rows), trains ? ids : [])
          : h("p.footnote", "None has started yet."),
        trials.length > rows && button(`Show all ${count(trials.length)}`, showAll),
      ),
    );
    if (trains && (board || leaders.some(({ step }) => step))) await draw(sweep, leaders);
    return isActive(sweep) || trials.some(isActive) ? 2000 : 10_000;
  });
}
