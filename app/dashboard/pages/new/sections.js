// Which fields the form has, and under which titles.

import { words } from "../../lib/format.js";
import { fieldsOf } from "../../lib/schema.js";

/** Keys that every trainer has. Whatever is not named here is the trainer's own. */
const MAIN = {
  train: ["steps", "epochs", "batch_size", "optimizer.lr"],
  evaluate: ["split"],
  predict: ["prompts"],
};
const COMMON = {
  "Optimizer and schedule": [
    "optimizer",
    "schedule",
    "accumulate",
    "ema",
    "warm_optimizers",
    "seed",
  ],
  "Validation and checkpoints": [
    "log_every",
    "evaluate_every",
    "preview_every",
    "checkpoint_every",
    "checkpoint_seconds",
    "keep_checkpoints",
    "patience",
    "validation_share",
    "split_seed",
  ],
  "Precision and speed": ["precision", "compile", "cuda_graphs", "loader_workers"],
};
const TRAINING_ONLY = ["Optimizer and schedule", "Validation and checkpoints"];
const ONE_KIND_ONLY = ["steps", "epochs", "split"];
const QUEUE = ["resources", "priority", "max_retries", "timeout_seconds"];

export function requestFields(openapi) {
  const { schemas } = openapi.components;
  return fieldsOf(schemas.JobRequest, schemas);
}

/** `main` is always in view; `more` are `[title, fields]`. A value that is set is never hidden. */
export function settingsOf(draft, request) {
  const { trainer, kind } = draft;
  const schema = trainer.config_schema;
  const own = `${words(trainer.name)} settings`;
  const sections = new Map([own, ...Object.keys(COMMON)].map((title) => [title, []]));
  const main = [];
  for (const field of fieldsOf(schema, schema.$defs, "config.")) {
    const key = field.path.replace("config.", "");
    const title =
      Object.keys(COMMON).find((each) => COMMON[each].includes(key.split(".")[0])) ?? own;
    const idle = ONE_KIND_ONLY.includes(key) || (kind !== "train" && TRAINING_ONLY.includes(title));
    if (MAIN[kind]?.includes(key) || (idle && draft.get(field.path) !== undefined))
      main.push(field);
    else if (!idle) sections.get(title).push(field);
  }
  sections.set(
    "Devices and queue",
    request.filter(({ path }) => QUEUE.includes(path.split(".")[0])),
  );
  return { main, more: [...sections].filter(([, fields]) => fields.length) };
}
