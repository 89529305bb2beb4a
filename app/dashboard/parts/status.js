// A job's state at a glance.

import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { shareDone } from "../lib/jobs.js";
import { meter } from "./basics.js";

const STOPPING = { pause: "Pausing", cancel: "Cancelling" };

export const statusBadge = (job) =>
  h("span.status", { class: job.status }, STOPPING[job.stopping] ?? capital(job.status));

export const progressBar = (job) => meter(shareDone(job), "Progress", job.status);
export const percentDone = (job) => `${Math.floor(shareDone(job) * 100)}%`;
