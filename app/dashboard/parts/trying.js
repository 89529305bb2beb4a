// "Try it": an image, files or a prompt in, the model's answer out.

import { link } from "../lib/address.js";
import { send } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button, complaint, meter } from "./basics.js";
import { dropzone } from "./dropzone.js";
import { outputsOf } from "./outputs.js";

const NAMES_SHOWN = 4;

const isArchive = (file) => /\.(zip|tar|tgz|gz|bz2|xz)$/i.test(file.name);

/** An input is a prompt, or a list of files. */
function bodyOf(input) {
  if (typeof input === "string") return JSON.stringify({ prompts: [{ text: input }] });
  if (input.length === 1 && isArchive(input[0])) return input[0];
  const form = new FormData();
  for (const file of input) form.append("files", file, file.name);
  return form;
}

function promptForm(predict) {
  const props = {
    "aria-label": "Prompt",
    placeholder: "Describe what to generate",
    required: true,
  };
  const text = h("input", props);
  const onsubmit = (event) => {
    event.preventDefault();
    predict(text.value);
  };
  return h("form.prompt", { onsubmit }, text, h("button.button.primary", "Generate"));
}

function imagePicker(onFiles, signal, { name }) {
  const onPaste = ({ clipboardData: { files } }) => files.length && onFiles([...files]);
  document.addEventListener("paste", onPaste, { signal });
  const [title, hint] =
    name === "reid"
      ? [
          "Drop the folders query and gallery, or a zip of them",
          "Each query gets its nearest matches. Other images give only their embeddings.",
        ]
      : ["Drop an image, paste one, or choose one", "Several images, folders or a zip work too."];
  return dropzone({ title, hint, multiple: true, onFiles });
}

/** Files that belong together may come from several places, so they are gathered first. */
function filesPicker(predict) {
  const gathered = new Map();
  const tray = h("div");

  function show() {
    const names = [...gathered.keys()];
    const clear = () => {
      gathered.clear();
      show();
    };
    const run = button("Run", () => predict([...gathered.values()]), {
      symbol: "play",
      class: "primary",
    });
    const listed = names.length > NAMES_SHOWN ? plural(names.length, "file") : names.join(", ");
    patch(tray, names.length > 0 && h(".tray", h("span", listed), button("Clear", clear), run));
  }

  function onFiles(files) {
    for (const file of files) gathered.set(file.name, file);
    show();
  }
  const hint =
    "A video or a folder of frames, and a mask that is white on the hole. A zip works too.";
  return [
    dropzone({ title: "Drop files or folders, or choose files", hint, multiple: true, onFiles }),
    tray,
  ];
}

const PICKERS = { prompt: promptForm, image: imagePicker, files: filesPicker };

/** Finds a given image by the name that an answer has for it, which may lack a wrapper folder. */
function picturesAmong(files, signal) {
  return (name) => {
    const file = files.find((each) => `/${each.name}`.endsWith(`/${name}`));
    if (!file?.type.startsWith("image/")) return null;
    const url = URL.createObjectURL(file);
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    return url;
  };
}

function reading({ text, confidence }) {
  const sure = confidence !== undefined && [
    meter(confidence, "Confidence", "succeeded"),
    h("small", `${(confidence * 100).toFixed(1)}% confident`),
  ];
  return h(".reading", h("output", text || h("span.muted", "No text")), sure);
}

/** `weights()` names them at the moment of asking. */
export function tryIt({ trainer, weights, signal }) {
  const outcome = h(".stack", { "aria-live": "polite" });
  let asking;

  async function predict(input) {
    asking?.abort();
    asking = new AbortController();
    const wanted = AbortSignal.any([signal, asking.signal]);
    const files = typeof input === "string" ? [] : input;
    const pictureOf = picturesAmong(files, wanted);
    const src = files.length === 1 && pictureOf(files[0].name);
    const given = src && h(".stage", h("img", { src, alt: files[0].name }));
    const answer = h(".reading", h(".spinner"), h("small", "Running the model…"));
    fill(outcome, h(".panel.exchange", given, answer));
    try {
      const query = { weights: weights() };
      const { job, answers, result } = await send("POST", "predict", {
        query,
        body: bodyOf(input),
        signal: wanted,
      });
      if (result === null) throw new Error(`job ${job} still runs; its page will show the answer`);
      const isText = answers.length === 1 && "confidence" in answers[0] && "text" in answers[0];
      const shown = isText
        ? h(".panel.exchange", given, reading(answers[0]))
        : await outputsOf(job, wanted, pictureOf);
      fill(
        outcome,
        shown,
        h(
          "p.muted",
          `From ${query.weights}, in job `,
          h("a", { href: link(`/jobs/${job}`) }, job),
          ".",
        ),
      );
    } catch (error) {
      if (!wanted.aborted) fill(outcome, complaint(error.message));
    }
  }

  return h(".stack", PICKERS[trainer.predicts_from](predict, signal, trainer), outcome);
}
