// "Try it": an image, files or a prompt in, the model's answer out.

import { link } from "../lib/address.js";
import { send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital, plural } from "../lib/format.js";
import { meter, notice } from "./basics.js";
import { dropzone } from "./dropzone.js";
import { outputsOf } from "./outputs.js";

const isArchive = (file) => /\.(zip|tar|tgz|gz|bz2|xz)$/i.test(file.name);

function bodyOf(files) {
  if (files.length === 1 && isArchive(files[0])) return files[0];
  const form = new FormData();
  for (const file of files) form.append("files", file, file.name);
  return form;
}

function promptForm(predict) {
  const props = { "aria-label": "Prompt", placeholder: "Describe what to generate", required: true };
  const text = h("input", props);
  const onsubmit = (event) => {
    event.preventDefault();
    predict(JSON.stringify({ prompts: [{ text: text.value }] }), null);
  };
  return h("form.prompt", { onsubmit }, text, h("button.button.primary", "Generate"));
}

function filePicker(takes, predict, signal) {
  function onFiles(files) {
    const [first] = files;
    if (files.length > 1 || !first.type.startsWith("image/")) {
      return predict(bodyOf(files), h("p.muted", files.length > 1 ? plural(files.length, "file") : first.name));
    }
    const src = URL.createObjectURL(first);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    predict(bodyOf(files), h(".stage", h("img", { src, alt: first.name })));
  }
  const onPaste = ({ clipboardData: { files } }) => files.length && onFiles([...files]);
  document.addEventListener("paste", onPaste, { signal });
  const wording =
    takes === "image"
      ? { title: "Drop an image, paste one, or choose one", hint: "Several images, folders or a zip work too." }
      : { title: "Drop files, or choose them", hint: "Such as a video and its mask; folders or a zip work too." };
  return dropzone({ ...wording, multiple: true, onFiles });
}

function reading({ text, confidence }) {
  const sure = confidence !== undefined && [
    meter(confidence, "Confidence", "succeeded"),
    h("small", `${(confidence * 100).toFixed(1)}% confident`),
  ];
  return h(".reading", h("output", text || h("span.muted", "No text")), sure);
}

/** `takes` is the trainer's `predicts_from`; `weights()` names them at the moment of asking. */
export function tryIt({ takes, weights, signal }) {
  const outcome = h(".stack", { "aria-live": "polite" });
  let asking;

  async function predict(body, given) {
    asking?.abort();
    asking = new AbortController();
    const wanted = AbortSignal.any([signal, asking.signal]);
    const answer = h(".reading", h(".spinner"), h("small", "Running the model…"));
    fill(outcome, h(".panel.exchange", given, answer));
    try {
      const query = { weights: await weights() };
      const { job, answers, result } = await send("POST", "predict", { query, body, signal: wanted });
      if (result === null) throw new Error(`job ${job} still runs; its page will show the answer`);
      const isText = answers.length === 1 && "confidence" in answers[0] && "text" in answers[0];
      const shown = isText ? h(".panel.exchange", given, reading(answers[0])) : await outputsOf(job, wanted);
      fill(outcome, shown, h("p.muted", `From ${query.weights}, in job `, h("a", { href: link(`/jobs/${job}`) }, job), "."));
    } catch (error) {
      if (!wanted.aborted) fill(outcome, notice("bad", "alert", capital(error.message)));
    }
  }

  return h(".stack", takes === "prompt" ? promptForm(predict) : filePicker(takes, predict, signal), outcome);
}
