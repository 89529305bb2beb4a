// What follows from a job's fields.

export const nameOf = (job) => job.name ?? job.id;
export const isActive = (job) => ["queued", "running"].includes(job.status);
export const isFinal = (job) => ["succeeded", "failed", "cancelled"].includes(job.status);

/** The server says either what the job waits for, or what it "needs" and cannot get. */
export function waitOf({ waiting_for: cause }) {
  return cause && (cause.startsWith("needs ") ? `It ${cause}` : `Waiting for ${cause}`);
}

/** From 0 to 1. */
export function shareDone({ status, kind, progress }) {
  if (status === "succeeded") return 1;
  if (kind !== "train") return progress.phase_done ?? 0;
  return progress.total_steps ? progress.step / progress.total_steps : 0;
}

export const secondsLeft = (job) => (job.status === "running" ? job.progress.eta_seconds : null);

export const secondsRun = (job) =>
  job.attempts
    .map((each) => (new Date(each.ended_at ?? Date.now()) - new Date(each.started_at)) / 1000)
    .reduce((sum, seconds) => sum + seconds, 0);

export const resumedSteps = (job) => [
  ...new Set(
    job.attempts
      .slice(1)
      .map((attempt) => attempt.from_step)
      .filter(Boolean),
  ),
];

/** While it stays the same, a job's outputs only grow: no rewind has taken any away. */
export const stretchOf = (job) =>
  `${job.status} ${job.attempts.length} ${job.attempts.at(-1)?.from_step}`;
