// For each key of a sweep's space, every trial's score against its value.

import { link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { number, readable } from "../../lib/format.js";
import { same } from "../../lib/nested.js";

const MOST_LABELS = 6;

/** Where a value lies from 0 to 1, and the values to label. */
function axisOf({ choices, low, high, log }) {
  if (choices) {
    const at = (value) => (choices.findIndex((each) => same(each, value)) + 0.5) / choices.length;
    const every = Math.ceil(choices.length / MOST_LABELS);
    return { at, ticks: choices.filter((_, index) => index % every === 0) };
  }
  const scale = log ? Math.log : (value) => value;
  const at = (value) => (scale(value) - scale(low)) / (scale(high) - scale(low));
  return { at: (value) => (low === high ? 0.5 : at(value)), ticks: [...new Set([low, high])] };
}

const offset = (share) => `${100 * share}%`;

function effect(key, sweep, trials, y) {
  const x = axisOf(sweep.space[key]);
  const dot = ({ number: trial, job, status, params, value }) =>
    h("a.dot", {
      key: trial,
      class: job && job === sweep.best ? "leading" : status === "succeeded" && "finished",
      href: job && link(`/jobs/${job}`),
      tabindex: -1,
      title: `Trial ${trial}, ${status}: ${number(value)} at ${readable(params[key])}`,
      style: { left: offset(x.at(params[key])), bottom: offset(y.at(value)) },
    });
  const width = sweep.space[key].choices ? offset(1 / x.ticks.length) : "50%";
  const across = (tick) =>
    h("small.across", { style: { left: offset(x.at(tick)), "max-width": width } }, readable(tick));
  const up = (tick) => h("small.up", { style: { bottom: offset(y.at(tick)) } }, number(tick));
  return h(
    "figure.chart",
    { key, "aria-label": `${sweep.metric} by ${key}` },
    h("figcaption", h("h3", { title: key }, key), sweep.space[key].log && h("small", "log scale")),
    h(".dots", x.ticks.map(across), y.ticks.map(up), trials.map(dot)),
  );
}

export function effects(sweep) {
  const trials = sweep.trials.filter(({ value }) => value !== null);
  if (!trials.length) return null;
  const values = trials.map(({ value }) => value);
  const y = axisOf({ low: Math.min(...values), high: Math.max(...values) });
  const key = (kind, label) => h("span", h("i.dot", { class: kind }), label);
  return h(
    "section.effects",
    h(
      "header",
      h("h2", "Score by setting"),
      h("small", key("leading", "best"), key("finished", "finished"), key("", "unfinished")),
    ),
    h(
      ".charts",
      Object.keys(sweep.space).map((each) => effect(each, sweep, trials, y)),
    ),
  );
}
