// The top of a job's page: what it is, why it failed or waits, and how far it has come.

import { link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { NONE, capital, count, duration, number, words } from "../../lib/format.js";
import { secondsLeft, secondsRun, waitOf } from "../../lib/jobs.js";
import { failure, figure, notice, when } from "../../parts/basics.js";
import { percentDone, progressBar, titled } from "../../parts/status.js";
import { actions } from "./actions.js";

const STANDINGS = {
  waiting: "Its sweep has paused it until the other trials are as far. If you resume it, it runs to its end.",
  pruned: "Its sweep stopped it, as others were ahead. If you resume it, it runs to its end.",
};

function sourceLink(weights) {
  const [, id] = weights.match(/^([0-9a-f]{12})(@|$)/) ?? [];
  return link(id ? `/jobs/${id}` : "/models");
}

function title(job, refresh, trainer) {
  const about = [
    job.kind !== "train" && capital(job.kind),
    words(job.trainer),
    job.preset,
    job.dataset,
    job.weights && h("span", "from ", h("a", { href: sourceLink(job.weights) }, job.weights)),
    job.sweep && h("span", "trial of ", h("a", { href: link(`/sweeps/${job.sweep}`) }, job.sweep)),
    job.owner,
    when(job.created_at),
  ];
  const tags = job.tags.map((tag) => h("a.tag", { href: link("/jobs", { tag }) }, tag));
  return titled(job, about, actions(job, refresh, trainer), tags);
}

function cause(job) {
  const [{ id, error }, wait] = [job, waitOf(job)];
  if (job.standing && !job.stopping) return notice("", "info", STANDINGS[job.standing]);
  if (!error) return wait && notice("", "clock", wait);
  return failure(error, h("a", { href: link(`/jobs/${id}/log`) }, "Read the log"));
}

function figures(job) {
  const { progress, latest, best, result, attempts } = job;
  const running = job.status === "running";
  const steps =
    progress.total_steps && `step ${count(progress.step)} of ${count(progress.total_steps)}`;
  const phase =
    running && progress.phase && progress.phase !== "training" && capital(progress.phase);
  const [left, run] = [secondsLeft(job), attempts.length ? duration(secondsRun(job)) : NONE];
  const metric = best?.name.replace("/", " ") ?? "score";
  const speed = progress.samples_per_second ?? latest["speed/samples_per_second"];
  return h(
    ".panel.figures",
    figure(phase || "Progress", percentDone(job), steps, progressBar(job)),
    left === null ? figure("Ran for", run) : figure("Time left", duration(left), `${run} so far`),
    job.kind === "train" && [
      figure(
        "Loss",
        latest["train/loss"] === null ? "not finite" : number(latest["train/loss"]),
        progress.epoch >= 0.1 && `epoch ${progress.epoch.toFixed(1)}`,
      ),
      figure(
        `Best ${metric}`,
        number(best?.value),
        best && result.best_step && `step ${count(result.best_step)}`,
      ),
      figure(
        "Samples a second",
        speed ? number(Number(speed.toPrecision(3))) : NONE,
        attempts.at(-1)?.device,
      ),
    ],
  );
}

export const summary = (job, refresh, trainer) => [
  title(job, refresh, trainer),
  cause(job),
  figures(job),
];
