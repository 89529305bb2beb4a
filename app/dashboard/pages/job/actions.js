// The buttons that act on a job.

import { go, newJobLink } from "../../lib/address.js";
import { path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { isActive, isFinal, nameOf } from "../../lib/jobs.js";
import { flatten, same, setValueAt, valueAt } from "../../lib/nested.js";
import { canChange, canCreate } from "../../lib/session.js";
import { button } from "../../parts/basics.js";
import { input, labelled } from "../../parts/controls.js";
import { ask, askToDelete } from "../../parts/dialogs.js";
import { exportButton } from "../../parts/exporting.js";

/** Opens the form with only those of the job's values that its preset and weights do not give. */
async function clone(job) {
  const { kind, trainer, dataset, preset, weights } = job;
  const request = { kind, trainer, dataset, preset, weights };
  const plain = await send("POST", "jobs", { query: { dry_run: true }, json: request }).catch(
    () => ({}),
  );
  const { config, resources, tags, priority, max_retries, timeout_seconds } = job;
  const values = flatten({ config, resources, tags, priority, max_retries, timeout_seconds });
  for (const [key, value] of Object.entries(values)) {
    if (!same(value, valueAt(plain, key))) setValueAt(request, key, value);
  }
  for (const key of ["dataset", "preset", "weights", "config.steps", "config.epochs"]) {
    if (valueAt(request, key) === null) setValueAt(request, key, undefined);
  }
  location.hash = newJobLink(
    job.name ? { name: `${job.name.slice(0, 195)} copy`, ...request } : request,
  );
}

function edit(job, done) {
  const content = [
    labelled("Name", input("name", { value: job.name })),
    labelled("Tags", input("tags", { value: job.tags.join(", ") }), "Separated by commas."),
    labelled(
      "Priority",
      input("priority", { type: "number", value: job.priority }),
      "A higher one goes first.",
    ),
  ];
  const submit = async ({ name, tags, priority }) => {
    const json = { name: name.trim() || null, priority: Number(priority) };
    // Left alone unless edited, since a tag from the API may itself hold a comma.
    if (tags !== job.tags.join(", "))
      json.tags = tags
        .split(",")
        .map((tag) => tag.trim())
        .filter(Boolean);
    await send("PATCH", path`jobs/${job.id}`, { json });
    done();
  };
  ask({ title: "Edit the job", verb: "Save", content, submit });
}

function trainOn({ config }, order) {
  const unit = config.steps ? "steps" : "epochs";
  const length = input("length", {
    type: "number",
    required: true,
    min: config[unit] + 1,
    value: config[unit] * 2,
  });
  const hint = `It had ${count(config[unit])}. It goes on from its last checkpoint, under the schedule for the new total, and its test scores are replaced.`;
  const submit = () => order("resume", { config: { [unit]: length.valueAsNumber } });
  ask({
    title: "Train longer",
    verb: "Resume",
    content: labelled(`Total ${unit}`, length, hint),
    submit,
  });
}

function steering(job, refresh) {
  const order = (verb, json) => send("POST", path`jobs/${job.id}/${verb}`, { json }).then(refresh);
  const training = job.kind === "train";
  const cancel = () => {
    const content = h(
      "p.muted",
      training ? "It keeps its checkpoint, so it can be resumed." : "It can be started over.",
    );
    ask({
      title: `Cancel ${nameOf(job)}?`,
      content,
      verb: "Cancel the job",
      danger: true,
      submit: () => order("cancel"),
    });
  };
  // One key for all three, so that the focus stays as Pause turns into Resume.
  const key = "steer";
  return [
    isActive(job) && training && button("Pause", () => order("pause"), { key, symbol: "pause" }),
    job.status === "succeeded" &&
      training &&
      button("Train longer", () => trainOn(job, order), { key, symbol: "play" }),
    !isActive(job) &&
      job.status !== "succeeded" &&
      button("Resume", () => order("resume"), { key, symbol: "play" }),
    !isFinal(job) &&
      button("Cancel", cancel, { symbol: "stop", disabled: job.stopping === "cancel" }),
  ];
}

export function actions(job, refresh, trainer) {
  const remove = () =>
    askToDelete(
      nameOf(job),
      "Its curves, checkpoints and files are removed for good.",
      async () => {
        await send("DELETE", path`jobs/${job.id}`);
        go("/jobs");
      },
    );
  const evaluation = newJobLink({
    kind: "evaluate",
    trainer: job.trainer,
    weights: job.id,
    dataset: job.dataset,
  });
  return [
    canChange(job) && steering(job, refresh),
    canCreate() && job.kind !== "export" && button("Clone", () => clone(job), { symbol: "copy" }),
    canCreate() && job.kind === "train" && button("Evaluate", evaluation, { symbol: "gauge" }),
    canCreate() && job.kind === "train" && exportButton(trainer, job.id),
    canChange(job) && [
      button("Edit", () => edit(job, refresh), { symbol: "edit", bare: true }),
      button("Delete", remove, { symbol: "trash", bare: true, disabled: job.status === "running" }),
    ],
  ];
}
