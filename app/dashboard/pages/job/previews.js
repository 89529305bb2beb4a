// What the model made of the same few samples, step by step.

import { address, remember } from "../../lib/address.js";
import { fill, h, patch } from "../../lib/dom.js";
import { firstLines, listArtifacts, urlsOf } from "../../lib/files.js";
import { count, words } from "../../lib/format.js";
import { isFinal, stretchOf } from "../../lib/jobs.js";
import { empty, panel } from "../../parts/basics.js";
import { isClip, isPicture, media, textSample } from "../../parts/media.js";

const PREFIX = "previews/";
const nameOf = ({ path }) => path.slice(PREFIX.length, path.lastIndexOf("/"));

export function previewsTab({ root, signal, fail }) {
  const slider = h("input", { type: "range", min: 0, "aria-label": "Step" });
  const [label, note, gallery] = [h("b"), h("span.muted"), h(".gallery")];
  const controls = h(".panel.stepper", label, slider, note);
  /** Null follows the newest. */
  let chosen = Number(address().query.step) || null;
  let [job, files, steps, drawn] = [null, [], [], null];
  const texts = new Map();

  async function contentOf(file, urls) {
    if (isPicture(file.path) || isClip(file.path))
      return h(".stage", media(file.path, urls.artifact(file.path)));
    const key = `${stretchOf(job)} ${file.path}`;
    if (!texts.has(key)) texts.set(key, await firstLines(job.id, file, signal));
    return textSample(texts.get(key).lines);
  }

  async function draw() {
    const at =
      chosen === null
        ? steps.length - 1
        : Math.max(
            0,
            steps.findLastIndex((step) => step <= chosen),
          );
    slider.max = steps.length - 1;
    slider.value = at;
    slider.disabled = steps.length === 1;
    slider.ariaValueText = label.textContent = `Step ${count(steps[at])}`;
    note.textContent =
      chosen === null && job.status === "running"
        ? "Following the newest"
        : `${at + 1} of ${steps.length}`;
    const shown = files.filter(({ step }) => step === steps[at]);
    const urls = await urlsOf(job.id, signal);
    const wanted = String([stretchOf(job), shown.map(({ path }) => urls.artifact(path))]);
    if (wanted === drawn) return;
    drawn = wanted;
    const panels = await Promise.all(
      shown.map(async (file) => panel(words(nameOf(file)), await contentOf(file, urls))),
    ).catch((error) => {
      drawn = null;
      throw error;
    });
    if (wanted === drawn) patch(gallery, panels);
  }

  slider.oninput = () => {
    chosen = slider.valueAsNumber === steps.length - 1 ? null : steps[slider.valueAsNumber];
    draw().catch((error) => error.status === 404 || fail(error));
  };
  slider.onchange = () => remember({ step: chosen });

  return async (latest) => {
    job = latest;
    files = (await listArtifacts(job.id, signal, { prefix: PREFIX })).items;
    steps = [...new Set(files.map(({ step }) => step))].sort((a, b) => a - b);
    const absence = isFinal(job)
      ? ["No previews", "This job made none."]
      : ["No previews yet", "They come with each validation, or as preview_every says."];
    if (!steps.length) return fill(root, empty("spark", ...absence));
    if (!controls.isConnected) fill(root, controls, gallery);
    await draw();
  };
}
