// A job's final scores, and the outputs of an evaluation or a prediction.

import { h, patch } from "../../lib/dom.js";
import { number, splitName, words } from "../../lib/format.js";
import { empty, pairs, panel } from "../../parts/basics.js";
import { outputsOf } from "../../parts/outputs.js";

const INTERVAL = "_ci95";

/** A panel for each prefix that `wanted` accepts. */
export function scorePanels(result, wanted = () => true) {
  const names = Object.keys(result ?? {}).filter((name) => !name.endsWith(INTERVAL));
  const groups = Map.groupBy(names, (name) => splitName(name)[0]);
  const score = (name) => {
    const [value, interval] = [result[name], result[name + INTERVAL]];
    const margin =
      interval !== undefined &&
      h("small", { title: "95% confidence interval" }, ` ± ${number(interval)}`);
    return [splitName(name)[1], h("span", { class: typeof value }, number(value), margin)];
  };
  const scores = ([prefix, group]) =>
    panel(prefix ? `${words(prefix)} scores` : "Result", h(".scores", pairs(group.map(score))));
  return [...groups].filter(([prefix]) => wanted(prefix)).map(scores);
}

export function resultsTab({ root, signal }) {
  return async (job) => {
    if (job.status === "succeeded")
      patch(root, scorePanels(job.result), await outputsOf(job.id, signal));
    else patch(root, empty("gauge", "No results yet", "They appear when the job has succeeded."));
  };
}
