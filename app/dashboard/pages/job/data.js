// The data report: what the job read, and what it skipped and why.

import { h, patch } from "../../lib/dom.js";
import { listArtifacts, readArtifact } from "../../lib/files.js";
import { capital, count } from "../../lib/format.js";
import { empty, pairs, panel, table } from "../../parts/basics.js";

const REPORT = "data_report.json";

const skippedIn = (source) =>
  Object.values(source.skipped).reduce((sum, each) => sum + each.count, 0);

function reasons({ name, skipped }) {
  return Object.entries(skipped).map(([reason, { count: amount, examples }]) => {
    const rest = amount > examples.length ? [`and ${count(amount - examples.length)} more`] : [];
    const title = h("summary", h("b", `${count(amount)} ${reason}`), h("span.muted", name));
    return h("details", title, h("pre.sample", [...examples, ...rest].join("\n")));
  });
}

export function dataTab({ root, signal }) {
  return async ({ id }) => {
    if (!(await listArtifacts(id, signal, { prefix: REPORT })).items.length) {
      return patch(
        root,
        empty("folder", "No data report", "A job makes one when it has read a dataset."),
      );
    }
    const { sources, splits, batch } = await readArtifact(id, REPORT, { signal });
    const columns = [
      { title: "Source", cell: ({ name }) => name },
      Object.keys(batch).length > 0 && {
        title: "In each batch",
        cell: ({ name }) => batch[name],
        class: "number",
      },
      { title: "Used", cell: ({ used }) => count(used), class: "number" },
      {
        title: "Skipped",
        cell: (each) => h(skippedIn(each) ? "b.caution" : "span.muted", count(skippedIn(each))),
        class: "number",
      },
    ];
    const sizes = Object.entries(splits).map(([split, size]) => [capital(split), count(size)]);
    const skips = sources.flatMap(reasons);
    patch(
      root,
      sizes.length > 0 && panel("Samples", h(".scores", pairs(sizes))),
      panel("Sources", table(columns.filter(Boolean), sources)),
      skips.length > 0 && panel("Skipped", skips),
    );
  };
}
