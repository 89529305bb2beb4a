// A job's or a sweep's state at a glance.

import { h } from "../lib/dom.js";
import { capital, percent } from "../lib/format.js";
import { nameOf, shareDone } from "../lib/jobs.js";
import { copyButton, meter } from "./basics.js";

const STOPPING = { pause: "Pausing", cancel: "Cancelling" };

export function statusBadge({ status, standing, stopping }) {
  const shown = (!stopping && standing) || status;
  return h("span.status", { class: shown }, STOPPING[stopping] ?? capital(shown));
}

export const progressBar = (job) => meter(shareDone(job), "Progress", job.status);
export const trialsBar = ({ ended_trials: ended, total_trials: total, status }) =>
  meter(ended / total || 0, "Trials ended", status);
export const percentDone = (job) => `${percent(shareDone(job))}%`;

/** The heading of a job's page, or a sweep's. */
export function titled(thing, about, actions, tags = []) {
  const id = [h("code", thing.id), copyButton("Copy the id", thing.id)];
  return h(
    "header.heading",
    h(
      "div",
      h(".title", h("h1", nameOf(thing)), statusBadge(thing), tags),
      h(
        "ul.about",
        [...about, id].filter(Boolean).map((each) => h("li", each)),
      ),
    ),
    h(".actions", actions),
  );
}
