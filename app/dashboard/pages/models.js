// Models: named checkpoints and uploaded weights.

import { link, newJobLink, setTitle } from "../lib/address.js";
import { list, path, send } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { save } from "../lib/files.js";
import { bytes, count, number, words } from "../lib/format.js";
import { canChange, canCreate } from "../lib/session.js";
import { poll } from "../lib/timing.js";
import { button, empty, heading, pairs, table } from "../parts/basics.js";
import { actionsColumn, createdCell, scoreCell } from "../parts/cells.js";
import { askToDelete, openDialog } from "../parts/dialogs.js";
import { exportButton } from "../parts/exporting.js";
import { tryIt } from "../parts/trying.js";
import { askToUpload } from "../parts/uploading.js";

const download = async ({ name }) =>
  save(await send("GET", path`models/${name}/weights`, { as: "file" }));

function score({ scores }, trainer) {
  const [metric] = Object.keys(trainer?.best ?? {});
  const name = [`test/${metric}`, `validation/${metric}`].find((each) => each in (scores ?? {}));
  return scoreCell(scores?.[name], name);
}

function origin({ job, step, dataset }) {
  if (!job) return "Uploaded";
  return [
    h("a", { href: link(`/jobs/${job}`) }, job),
    h("small", [`Step ${count(step)}`, dataset].filter(Boolean).join(" · ")),
  ];
}

function about({ name, scores, fingerprint, versions }) {
  const known = { Scores: scores, "Data fingerprint": fingerprint, Versions: versions };
  const parts = Object.entries(known)
    .filter(([, values]) => values)
    .map(([title, values]) => [
      h("h3", title),
      pairs(Object.entries(values).map(([key, value]) => [key, number(value)])),
    ]);
  openDialog(name, () =>
    h(".stack", parts.length ? parts : h("p.muted", "Its files tell nothing of their origin.")),
  );
}

function rowActions(model, trainer, done) {
  const { name } = model;
  const attempt = () =>
    openDialog(`Try ${name}`, (signal) => tryIt({ trainer, weights: () => name, signal }), {
      wide: true,
    });
  const remove = () =>
    askToDelete(name, "Its weights are removed for good.", () =>
      send("DELETE", path`models/${name}`).then(done),
    );
  return [
    canCreate() &&
      trainer && [
        trainer.predicts_from && button("Try it", attempt, { symbol: "spark" }),
        button("Evaluate", newJobLink({ kind: "evaluate", trainer: trainer.name, weights: name })),
        button("Fine-tune", newJobLink({ trainer: trainer.name, weights: name })),
        exportButton(trainer, name),
      ],
    button(`About ${name}`, () => about(model), { symbol: "info", bare: true }),
    button(`Download ${name}`, () => download(model), { symbol: "download", bare: true }),
    canChange(model) && button(`Delete ${name}`, remove, { symbol: "trash", bare: true }),
  ];
}

export async function modelsPage(page) {
  const { root, signal } = page;
  setTitle("Models");
  const trainers = await list("trainers", { signal });
  const trainerOf = (model) => trainers.find(({ name }) => name === model.trainer);
  const hint = "A safetensors or torch file, or a zip or tar of a folder.";
  const upload = () =>
    askToUpload({ collection: "models", title: "Upload a model", hint, done: refresh });
  const columns = [
    {
      title: "Name",
      cell: ({ name, trainer }) => [
        h("b", name),
        h("small", trainer ? words(trainer) : "A trunk or an encoder"),
      ],
    },
    { title: "From", cell: origin, class: "optional" },
    { title: "Score", cell: (each) => score(each, trainerOf(each)), class: "number" },
    { title: "Size", cell: ({ size }) => bytes(size), class: "number optional" },
    { title: "Created", cell: createdCell, class: "number optional" },
    actionsColumn((each) => rowActions(each, trainerOf(each), refresh)),
  ];
  const refresh = poll(page, 5000, async () => {
    const models = await list("models", { signal });
    const content = models.length
      ? table(columns, models, ({ name }) => ({ key: name }))
      : empty(
          "model",
          "No models yet",
          "Save a checkpoint as a model under a job's Files, or upload weights.",
        );
    patch(
      root,
      heading("Models", null, canCreate() && button("Upload", upload, { symbol: "upload" })),
      h(".panel", content),
    );
  });
}
