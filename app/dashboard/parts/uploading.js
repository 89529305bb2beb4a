// The dialog that uploads a dataset or a model.

import { list, upload } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { meter } from "./basics.js";
import { input, labelled } from "./controls.js";
import { ask } from "./dialogs.js";
import { dropzone } from "./dropzone.js";
import { toast } from "./toasts.js";

const nameFor = (file) =>
  file.name
    .replace(/(\.tar)?\.\w+$/, "")
    .replace(/[^\p{L}\p{N}_.-]+/gu, "-")
    .replace(/^[.-]+/, "");

export function askToUpload({ collection, title, hint, done }) {
  const name = input("name", { required: true });
  const state = h(".upload");
  let file;

  function show(sent) {
    const amount = sent === undefined ? bytes(file.size) : `${bytes(sent)} of ${bytes(file.size)}`;
    const note = sent === file.size ? "Checking and unpacking…" : amount;
    patch(
      state,
      h("p", h("b", file.name), h("span.muted", note)),
      meter((sent ?? 0) / (file.size || 1), "Upload"),
    );
  }

  function onFiles([chosen]) {
    if (!name.value || name.value === nameFor(file ?? chosen)) name.value = nameFor(chosen);
    file = chosen;
    show();
  }

  async function submit(_, signal) {
    if (!file) throw new Error("choose a file first");
    const wanted = name.value.trim();
    // A browser reads the server's refusal only after it has sent the whole file.
    if ((await list(collection, { signal })).some((each) => each.name === wanted)) {
      throw new Error(`the name ${wanted} is taken; choose another`);
    }
    const url = `${collection}/${encodeURIComponent(wanted)}`;
    await upload(url, file, { signal, onProgress: show }).finally(() => show());
    toast(`Uploaded ${wanted}`);
    done();
  }

  const zone = dropzone({ title: "Drop a file, or choose one", hint, onFiles });
  ask({ title, verb: "Upload", submit, content: [zone, state, labelled("Name", name)] });
}
