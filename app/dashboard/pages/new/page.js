// The form for a new job. The server checks it as it is typed, by a dry run.

import { go, link, remember, setTitle } from "../../lib/address.js";
import { list, read, send, token } from "../../lib/api.js";
import { curl } from "../../lib/curl.js";
import { fill, h, patch } from "../../lib/dom.js";
import { capital, words } from "../../lib/format.js";
import { debounced } from "../../lib/timing.js";
import { code, heading, notice, panel, prose } from "../../parts/basics.js";
import { segments } from "../../parts/controls.js";
import { Draft } from "./draft.js";
import { fieldControl } from "./field.js";
import { requestFields, settingsOf } from "./sections.js";

const KINDS = [
  ["train", "Train"],
  ["evaluate", "Evaluate"],
  ["predict", "Predict"],
];

class JobForm {
  #controls = [];
  /** `{problem}` once the server has answered for the request as it stands. */
  #verdict = null;
  #body = h(".stack");
  #state = h("div");
  #command = h("div");
  #submit = h("button.button.primary", "Start the job");

  constructor(catalogue, signal) {
    Object.assign(this, catalogue, { signal, draft: new Draft(catalogue.trainers) });
    this.checkSoon = debounced(250, signal, () => this.#check());
    const request = panel("Request", [this.#command, h(".verdict", this.#state, this.#submit)]);
    this.element = h(
      "form.composer",
      { onsubmit: (event) => this.#start(event) },
      this.#body,
      h("aside", request),
    );
    this.#build();
    this.#changed();
  }

  /** What to ask for before a check would tell anything new. */
  get #lacking() {
    const { kind, request, trainer } = this.draft;
    if (kind !== "train" && !request.weights) return "Choose the weights.";
    const inherits = kind === "predict" ? trainer.predicts_from === "prompt" : request.weights;
    return !request.dataset && !inherits && "Choose a dataset.";
  }

  #grid(fields) {
    const controls = fields.map((field) => fieldControl(field, this.draft, () => this.#changed()));
    this.#controls.push(...controls);
    return h(
      ".fields",
      controls.map(({ element }) => element),
    );
  }

  #choose(path, value) {
    this.draft.set(path, value);
    if (path !== "preset") {
      const { name } = document.activeElement;
      this.#build();
      if (name) this.#body.querySelector(`[name="${name}"]:checked`)?.focus();
    }
    this.#changed();
  }

  #trainerCards() {
    const card = ({ name, summary }) => {
      const radio = { type: "radio", name: "trainer", checked: name === this.draft.trainer.name };
      const onchange = () => this.#choose("trainer", name);
      return h(
        "label.choice",
        h("input", { ...radio, onchange }),
        h("b", words(name)),
        h("small", summary),
      );
    };
    return h(".choices", { role: "radiogroup", "aria-label": "Trainer" }, this.trainers.map(card));
  }

  #inputs() {
    const { kind, trainer } = this.draft;
    const named = (path, extra) => ({
      ...this.fields.find((each) => each.path === path),
      label: capital(path),
      ...extra,
    });
    const sources = [
      ...this.models
        .filter((model) => model.trainer === trainer.name)
        .map(({ name }) => [name, "Model"]),
      ...this.jobs
        .filter((job) => job.trainer === trainer.name && job.kind === "train")
        .map(({ id, name }) => [id, name]),
    ];
    const hint = [
      "A name, or for an admin an absolute path. ",
      h("a", { href: link("/datasets") }, "Add one"),
    ];
    return this.#grid([
      named("dataset", {
        suggestions: this.datasets.map(({ name }) => [name]),
        placeholder: "Choose…",
        hint,
      }),
      named("weights", {
        suggestions: sources,
        placeholder: kind === "train" ? "From scratch" : "Choose…",
      }),
      named("name", { placeholder: "Optional" }),
      named("tags", { placeholder: "Optional", description: "Separated by commas." }),
    ]);
  }

  #build() {
    const { kind, trainer, request } = this.draft;
    const { main, more } = settingsOf(this.draft, this.fields);
    this.#controls = [];
    const kinds = segments("Kind", KINDS, kind, (value) =>
      this.#choose("kind", value === "train" ? undefined : value),
    );
    const presets = Object.keys(trainer.presets).map((name) => [name, name]);
    const preset = segments("Preset", presets, request.preset ?? "default", (value) =>
      this.#choose("preset", value),
    );
    const layouts = h(
      "ul.layouts",
      trainer.layouts.map((layout) => h("li", prose(layout))),
    );
    const section = ([title, fields]) => {
      const open = fields.some(({ path }) => this.draft.get(path) !== undefined);
      return h("details", { open }, h("summary", h("b", title)), this.#grid(fields));
    };
    fill(
      this.#body,
      panel("Trainer", this.#trainerCards(), kinds),
      panel("Data and weights", [
        this.#inputs(),
        trainer.layouts.length > 0 &&
          h("details", h("summary", "The layouts that this trainer reads"), layouts),
      ]),
      panel("Settings", [
        kind === "train" && h(".presets", h("span", "Preset"), preset),
        this.#grid(main),
        more.map(section),
      ]),
    );
  }

  #changed() {
    this.#verdict = null;
    this.checking?.abort();
    this.#show();
    this.checkSoon();
  }

  async #check() {
    const { request } = this.draft;
    remember({ request: JSON.stringify(request) });
    if (this.#lacking) return;
    this.checking = new AbortController();
    const signal = AbortSignal.any([this.signal, this.checking.signal]);
    try {
      this.draft.resolved = await read("jobs", {
        method: "POST",
        query: { dry_run: true },
        json: request,
        signal,
      });
      this.#verdict = {};
    } catch (problem) {
      if (signal.aborted) return;
      this.#verdict = { problem };
    }
    this.#show();
  }

  #show() {
    const [problem, lacking] = [this.#verdict?.problem, this.#lacking];
    // While a check is under way the last one's messages stay, so that the form does not jump.
    if (this.#verdict || lacking) this.errors = problem?.errors ?? [];
    for (const { path, update } of this.#controls) {
      update(this.errors?.find((error) => `${error.path}.`.startsWith(`${path}.`))?.message);
    }
    patch(
      this.#command,
      code(curl("POST", "jobs", { json: this.draft.request, open: !token.get() })),
    );
    if (lacking) patch(this.#state, notice("", "clock", lacking));
    else if (problem) patch(this.#state, notice("bad", "alert", problem.message));
    else if (this.#verdict)
      patch(this.#state, notice("good", "check", "The server accepts this job."));
    else patch(this.#state, notice("", "clock", "Checking…"));
    this.#submit.disabled = Boolean(lacking || problem?.status === 422);
  }

  async #start(event) {
    event.preventDefault();
    if (this.#submit.ariaBusy) return;
    this.#submit.ariaBusy = "true";
    remember({ request: JSON.stringify(this.draft.request) });
    try {
      const job = await send("POST", "jobs", { json: this.draft.request });
      if (!this.signal.aborted) go(`/jobs/${job.id}`);
    } catch (problem) {
      this.#verdict = { problem };
      this.#submit.ariaBusy = null;
      this.#show();
    }
  }
}

export async function newJobPage({ root, signal }) {
  setTitle("New job");
  const [openapi, trainers, datasets, models, jobs] = await Promise.all([
    read("openapi.json", { signal }),
    ...["trainers", "datasets", "models", "jobs"].map((name) => list(name, { signal })),
  ]);
  const form = new JobForm(
    { fields: requestFields(openapi), trainers, datasets, models, jobs },
    signal,
  );
  fill(root, heading("New job"), form.element);
}
