// The top of a job's page: what it is, why it failed or waits, and how far it has come.

import { link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { NONE, capital, count, duration, number, splitName, words } from "../../lib/format.js";
import { nameOf, secondsLeft, secondsRun } from "../../lib/jobs.js";
import { copyButton, notice, prose, when } from "../../parts/basics.js";
import { percentDone, progressBar, statusBadge } from "../../parts/status.js";
import { actions } from "./actions.js";

function title(job, refresh) {
  const about = [
    job.kind !== "train" && capital(job.kind),
    words(job.trainer),
    job.preset,
    job.dataset,
    job.owner,
    when(job.created_at),
    [h("code", job.id), copyButton("Copy the id", job.id)],
  ];
  const tags = job.tags.map((tag) => h("a.tag", { href: link("/jobs", { tag }) }, tag));
  return h(
    "header.heading",
    h("div", h(".title", h("h1", nameOf(job)), statusBadge(job), tags), h("ul.about", about.filter(Boolean).map((each) => h("li", each)))),
    h(".actions", actions(job, refresh)),
  );
}

function cause({ id, error, waiting_for: wait }) {
  if (!error) return wait && notice("", "clock", h("p", prose(`Waiting for ${wait}`)));
  const log = h("a", { href: link(`/jobs/${id}/log`) }, "Read the log");
  return notice("bad", "alert", h("b", words(error.code)), h("p.cause", error.message), log);
}

function figures(job, trainer) {
  const { progress, latest, best, result, attempts } = job;
  const running = job.status === "running";
  const figure = (label, value, note, ...more) =>
    h(".figure", h("small", label), h("p", h("strong", value), note && h("small", note)), more);
  const steps = progress.total_steps && `step ${count(progress.step)} of ${count(progress.total_steps)}`;
  const phase = running && progress.phase && progress.phase !== "training" && capital(progress.phase);
  const [left, run] = [secondsLeft(job), attempts.length ? duration(secondsRun(job)) : NONE];
  const metric = best ? splitName(best.name)[1] : (Object.keys(trainer?.best ?? {})[0] ?? "score");
  const speed = progress.samples_per_second ?? latest["speed/samples_per_second"];
  return h(
    ".panel.figures",
    figure(phase || "Progress", percentDone(job), steps, progressBar(job)),
    left === null ? figure("Ran for", run) : figure("Time left", duration(left), `${run} so far`),
    job.kind === "train" && [
      figure("Loss", number(latest["train/loss"]), progress.epoch > 0 && `epoch ${progress.epoch.toFixed(1)}`),
      figure(`Best ${metric}`, number(best?.value), best && result.best_step && `step ${count(result.best_step)}`),
      figure("Samples a second", speed ? number(Number(speed.toPrecision(3))) : NONE, attempts.at(-1)?.device),
    ],
  );
}

export const summary = (job, trainer, refresh) => [title(job, refresh), cause(job), figures(job, trainer)];
