// Checkpoints and artifacts to download.

import { list, path, send } from "../../lib/api.js";
import { h, patch } from "../../lib/dom.js";
import { listArtifacts, urlsOf } from "../../lib/files.js";
import { bytes, count } from "../../lib/format.js";
import { canCreate } from "../../lib/session.js";
import { button, panel, table, when } from "../../parts/basics.js";
import { actionsColumn } from "../../parts/cells.js";
import { input, labelled } from "../../parts/controls.js";
import { ask } from "../../parts/dialogs.js";
import { toast } from "../../parts/toasts.js";

const PAGE = 200;

function saveAsModel(weights) {
  const content = labelled(
    "Name",
    input("name", { required: true }),
    "A model stays, even when its job is deleted.",
  );
  const submit = async ({ name }) => {
    await send("POST", "models", { json: { name: name.trim(), weights } });
    toast(`Saved the model ${name}`);
  };
  ask({ title: "Save as a model", verb: "Save", content, submit });
}

function checkpointTable(id, checkpoints, urls) {
  if (!checkpoints.length) return h("p.footnote", "None has been saved.");
  const actions = ({ step }) => [
    canCreate() &&
      button("Save as a model", () => saveAsModel(`${id}@${step}`), { symbol: "model" }),
    button("Weights", urls.weights(step), { symbol: "download", download: "" }),
  ];
  const marks = (each) =>
    ["best", "last"].map((mark) => each[mark] && h("span.tag", { class: mark }, mark));
  const columns = [
    { title: "Step", cell: (each) => h(".title", h("b", count(each.step)), marks(each)) },
    { title: "Saved", cell: (each) => when(each.created_at), class: "optional" },
    { title: "Size", cell: ({ size }) => bytes(size), class: "number optional" },
    actionsColumn(actions),
  ];
  return table(columns, checkpoints.toReversed(), ({ step }) => ({ key: step }));
}

function artifactTable(files, urls) {
  if (!files.length) return h("p.footnote", "None has been written.");
  const columns = [
    {
      title: "Path",
      cell: (file) => h("a.path", { href: urls.artifact(file.path), download: "" }, file.path),
    },
    { title: "Size", cell: ({ size }) => bytes(size), class: "number" },
  ];
  return table(columns, files, (file) => ({ key: file.path }));
}

export function filesTab({ root, signal }) {
  let most = PAGE;
  return async function update(job) {
    const [urls, checkpoints, { items, more }] = await Promise.all([
      urlsOf(job.id, signal),
      list(path`jobs/${job.id}/checkpoints`, { signal }),
      listArtifacts(job.id, signal, { most }),
    ]);
    const showMore = () => {
      most *= 5;
      return update(job);
    };
    const rest = more && h("p.footnote", button("Show more", showMore));
    const csv = button("Metrics as CSV", urls.csv, {
      symbol: "download",
      download: `${job.id}.csv`,
    });
    patch(
      root,
      job.kind === "train" && panel("Checkpoints", checkpointTable(job.id, checkpoints, urls)),
      panel("Artifacts", [artifactTable(items, urls), rest], csv),
    );
  };
}
