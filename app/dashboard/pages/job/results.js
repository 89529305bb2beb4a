// A job's final scores, and the outputs of an evaluation or a prediction.

import { h, patch } from "../../lib/dom.js";
import { number, splitName, words } from "../../lib/format.js";
import { empty, pairs, panel } from "../../parts/basics.js";
import { outputsOf } from "../../parts/outputs.js";

/** A panel for each prefix that `wanted` accepts. */
export function scorePanels(result, wanted = () => true) {
  const groups = Map.groupBy(Object.entries(result ?? {}), ([name]) => splitName(name)[0]);
  const scores = ([prefix, entries]) =>
    panel(
      prefix ? `${words(prefix)} scores` : "Result",
      h(
        ".scores",
        pairs(
          entries.map(([name, value]) => [
            splitName(name)[1],
            h("span", { class: typeof value }, number(value)),
          ]),
        ),
      ),
    );
  return [...groups].filter(([prefix]) => wanted(prefix)).map(scores);
}

export function resultsTab({ root, signal }) {
  return async (job) => {
    if (job.status === "succeeded")
      patch(root, scorePanels(job.result), await outputsOf(job.id, signal));
    else patch(root, empty("gauge", "No results yet", "They appear when the job has succeeded."));
  };
}
