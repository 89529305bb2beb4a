// A job's resolved settings, and where it ran.

import { h, patch } from "../../lib/dom.js";
import { NONE, capital, count, literal, moment } from "../../lib/format.js";
import { flatten } from "../../lib/nested.js";
import { copyButton, pairs, panel, table } from "../../parts/basics.js";

const REQUEST = [
  "kind",
  "trainer",
  "dataset",
  "preset",
  "weights",
  "resources",
  "priority",
  "max_retries",
  "timeout_seconds",
];
const ATTEMPT = [
  { title: "Started", cell: (each) => moment(each.started_at) },
  {
    title: "Where",
    cell: ({ nodes }) =>
      nodes.map(({ worker, devices }) => h("div", worker, h("small", devices.join(", ")))),
  },
  {
    title: "From step",
    cell: ({ from_step: step }) => (step === null ? NONE : count(step)),
    class: "number",
  },
  {
    title: "Outcome",
    cell: ({ outcome, detail }) => [capital(outcome ?? "running"), detail && h("small", detail)],
  },
];

function settings(values) {
  const entry = ([name, value]) => [
    name,
    h("code", { class: value === null && "muted" }, literal(value)),
  ];
  return pairs(Object.entries(flatten(values)).map(entry));
}

export function configTab({ root }) {
  return (job) => {
    const request = Object.fromEntries(REQUEST.map((key) => [key, job[key]]));
    const copy = copyButton("Copy as JSON", JSON.stringify(job.config, null, 2));
    const attempts = job.attempts.length > 0 && panel("Attempts", table(ATTEMPT, job.attempts));
    patch(
      root,
      h(
        ".columns",
        panel("Config", settings(job.config), copy),
        h(".stack", panel("Request", settings(request)), attempts),
      ),
    );
  };
}
