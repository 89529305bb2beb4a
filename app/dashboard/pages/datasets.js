// Datasets: uploading, generating, registering and deleting them.

import { newJobLink, setTitle } from "../lib/address.js";
import { list, path, send } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { canChange, canCreate, isAdmin } from "../lib/session.js";
import { poll } from "../lib/timing.js";
import { button, empty, heading, table, when } from "../parts/basics.js";
import { actionsColumn } from "../parts/cells.js";
import { input, labelled, select } from "../parts/controls.js";
import { ask, askToDelete } from "../parts/dialogs.js";
import { askToUpload } from "../parts/uploading.js";

const SOURCES = { upload: "Uploaded", sample: "Generated", path: "Folder" };

function additions(done) {
  const askFor = (title, verb, field) => {
    const submit = (json, signal) => send("POST", "datasets", { json, signal }).then(done);
    ask({
      title,
      verb,
      submit,
      content: [labelled("Name", input("name", { required: true })), field],
    });
  };
  const generate = async () => {
    const trainers = (await list("trainers")).filter((each) => each.has_sample);
    const options = trainers.map(({ name }) => [name, words(name)]);
    askFor(
      "Generate sample data",
      "Generate",
      labelled("For", select(options, null, { name: "sample" })),
    );
  };
  const register = () => {
    const hint = "An absolute path that the server and the workers can read. It is used in place.";
    askFor(
      "Register a folder",
      "Register",
      labelled("Folder", input("path", { required: true }), hint),
    );
  };
  const hint = "A zip, or a tar that may be compressed.";
  const upload = () =>
    askToUpload({ collection: "datasets", title: "Upload a dataset", hint, done });
  return [
    button("Generate a sample", generate, { symbol: "spark" }),
    isAdmin() && button("Register a folder", register, { symbol: "folder" }),
    button("Upload", upload, { symbol: "upload" }),
  ];
}

function rowActions(dataset, done) {
  const { name, source } = dataset;
  const consequence =
    source === "path"
      ? "The name is forgotten. The folder stays as it is."
      : "Its files are removed for good.";
  const remove = () =>
    askToDelete(name, consequence, () => send("DELETE", path`datasets/${name}`).then(done));
  return [
    canCreate() && button("Train", newJobLink({ dataset: name }), { symbol: "play" }),
    canChange(dataset) && button(`Delete ${name}`, remove, { symbol: "trash", bare: true }),
  ];
}

export function datasetsPage(page) {
  setTitle("Datasets");
  const refresh = poll(page, 5000, async () => {
    const datasets = await list("datasets", { signal: page.signal });
    const columns = [
      { title: "Name", cell: ({ name }) => h("b", name) },
      { title: "Source", cell: ({ source, path }) => [SOURCES[source], path && h("small", path)] },
      { title: "Owner", cell: ({ owner }) => owner, class: "optional" },
      { title: "Created", cell: (each) => when(each.created_at), class: "optional" },
      actionsColumn((each) => rowActions(each, refresh)),
    ];
    const content = datasets.length
      ? table(columns, datasets, ({ name }) => ({ key: name }))
      : empty(
          "folder",
          "No datasets yet",
          "Upload an archive, or generate a sample to try things with.",
        );
    patch(
      page.root,
      heading("Datasets", null, canCreate() && additions(refresh)),
      h(".panel", content),
    );
  });
}
