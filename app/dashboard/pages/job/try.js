// Trying one of a job's checkpoints.

import { list, path } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { empty } from "../../parts/basics.js";
import { tryIt } from "../../parts/trying.js";

export function tryTab({ root, signal, trainer }) {
  const choice = h("select");
  const form = tryIt({ trainer, weights: () => choice.value, signal });
  return async ({ id }) => {
    const checkpoints = await list(path`jobs/${id}/checkpoints`, { signal });
    if (!checkpoints.length)
      return fill(
        root,
        empty(
          "spark",
          "Nothing to try yet",
          "The model can be tried from its first checkpoint on.",
        ),
      );
    const option = (value, label) => h("option", { key: value, value }, label);
    const steps = checkpoints
      .toReversed()
      .map(({ step }) => option(`${id}@${step}`, `Step ${count(step)}`));
    patch(choice, option(id, "The best"), steps);
    if (!form.isConnected)
      fill(root, h(".stack.narrow", h("label.inline", "Checkpoint", choice), form));
  };
}
