// The top of a sweep's page: what it is, what can be done with it, and what it has found.

import { go, link } from "../../lib/address.js";
import { path, read, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { save } from "../../lib/files.js";
import { NONE, capital, count, number, plural, words } from "../../lib/format.js";
import { nameOf } from "../../lib/jobs.js";
import { canChange } from "../../lib/session.js";
import { button, failure, figure, notice, when } from "../../parts/basics.js";
import { ask } from "../../parts/dialogs.js";
import { titled, trialsBar } from "../../parts/status.js";

const SAMPLERS = { tpe: "TPE search", random: "Random search", grid: "Grid" };

const sum = (trials, field) => trials.reduce((total, trial) => total + trial[field], 0);

function actions(sweep, compared, refresh) {
  const url = path`sweeps/${sweep.id}`;
  const download = async () => save(await read(url, { query: { format: "csv" }, as: "file" }));
  const cancel = () =>
    ask({
      title: `Cancel ${nameOf(sweep)}?`,
      content: h("p.muted", "Its trials end and keep their checkpoints. It cannot be resumed."),
      verb: "Cancel the sweep",
      danger: true,
      submit: () => send("POST", `${url}/cancel`).then(refresh),
    });
  const remove = () =>
    ask({
      title: `Delete ${nameOf(sweep)}?`,
      content: h(
        "label.consent",
        h("input", { type: "checkbox", name: "jobs" }),
        "Delete its jobs and their checkpoints too, the best one included",
      ),
      verb: "Delete",
      danger: true,
      submit: ({ jobs }) => send("DELETE", url, { query: { jobs } }).then(() => go("/sweeps")),
    });
  const compare = link("/compare", { jobs: compared.join(",") });
  return [
    compared.length > 1 && button("Compare", compare, { symbol: "curve" }),
    button("CSV", download, { symbol: "download" }),
    canChange(sweep) &&
      (sweep.status === "running"
        ? button("Cancel", cancel, { symbol: "stop" })
        : button("Delete", remove, { symbol: "trash", bare: true })),
  ];
}

function figures(sweep) {
  const { trials, ended_trials: ended, total_trials: total, best } = sweep;
  const [used, full] = [sum(trials, "step"), sum(trials, "total_steps")];
  const pruned = trials.filter(({ status }) => status === "pruned").length;
  const winner = trials.find(({ job }) => job && job === best);
  return h(
    ".panel.figures",
    figure(
      "Trials ended",
      `${count(ended)} of ${count(total)}`,
      pruned > 0 && `${count(pruned)} pruned`,
      trialsBar(sweep),
    ),
    figure(
      `Best ${sweep.metric.replace("/", " ")}`,
      number(sweep.best_value),
      winner && h("a", { href: link(`/jobs/${best}`) }, `trial ${winner.number}`),
    ),
    sweep.job.kind !== "evaluate" &&
      figure(
        "Steps",
        full ? count(used) : NONE,
        full > 0 && `${Math.round((100 * used) / full)}% of ${plural(trials.length, "full run")}`,
      ),
  );
}

export function summary(sweep, compared, refresh) {
  const { job, error, warning } = sweep;
  const about = [
    SAMPLERS[sweep.sampler],
    words(job.trainer),
    job.preset,
    job.dataset,
    `${sweep.parallel} at a time`,
    sweep.owner,
    when(sweep.created_at),
  ];
  return [
    titled(sweep, about, actions(sweep, compared, refresh)),
    error && failure(error),
    warning && notice("", "info", capital(warning)),
    figures(sweep),
  ];
}
