// The charts of one or more jobs, grouped by prefix, with one zoom and one smoothing for all.

import { address, remember } from "../lib/address.js";
import { Curves } from "../lib/curves.js";
import { h, patch } from "../lib/dom.js";
import { count, splitName, words } from "../lib/format.js";
import { isActive, nameOf, resumedSteps } from "../lib/jobs.js";
import { button, empty } from "./basics.js";
import { Chart } from "./chart.js";

/** They read on both themes. */
export const COLOURS = [
  "#6e6ade",
  "#12a594",
  "#f0883e",
  "#e0559c",
  "#2f9be8",
  "#c2a000",
  "#e5484d",
  "#62b03c",
  "#a66bd8",
  "#8b8d98",
];
const GROUPS = { train: COLOURS[0], validation: COLOURS[1], speed: COLOURS[2], system: COLOURS[4] };
const LAST_STEP = 10 ** 9;
/** How far each key moves the two ends of the span, in shares of its width. */
const KEYS = {
  "+": [0.25, -0.25],
  "=": [0.25, -0.25],
  "-": [-0.5, 0.5],
  ArrowLeft: [-0.25, -0.25],
  ArrowRight: [0.25, 0.25],
};

function wholeSpan(span) {
  const [first, last] = [Math.floor(span?.[0]), Math.ceil(span?.[1])];
  const inside = [Math.max(0, first), Math.min(LAST_STEP, last)];
  return inside[0] < inside[1] ? inside : null;
}

export class Board {
  #page;
  #only;
  #jobs = [];
  #curves = new Map();
  #charts = new Map();
  #groups = new Map();
  #span;
  #logs;
  #smoothing;
  #zoomed = h(".zoomed");
  #tools;
  #body = h(".groups");
  #vacancy = h("div");

  /** `only` names the series to show, if not all. */
  constructor(page, only) {
    const { steps, log, smoothing } = address().query;
    this.#page = page;
    this.#only = only;
    this.#span = wholeSpan(steps?.split("-"));
    this.#logs = new Set(log?.split(","));
    this.#smoothing = Math.min(0.99, Math.max(0, Number(smoothing) || 0));
    const slider = h("input", {
      type: "range",
      min: 0,
      max: 0.99,
      step: 0.01,
      value: this.#smoothing,
    });
    slider.oninput = () => {
      this.#smoothing = slider.valueAsNumber;
      this.#show();
    };
    slider.onchange = () => remember({ smoothing: this.#smoothing || null });
    this.#tools = h(".board-tools", this.#zoomed, h("label.slider", "Smoothing", slider));
    this.element = h(
      ".board",
      { onkeydown: (event) => this.#onKey(event) },
      this.#tools,
      this.#body,
      this.#vacancy,
    );
    this.#tools.hidden = true;
  }

  async refresh(jobs) {
    for (const job of jobs) {
      const curves = this.#curves.get(job.id) ?? new Curves(job.id);
      await curves.refresh(job, this.#page.signal);
      if (!this.#curves.has(job.id)) {
        this.#curves.set(job.id, curves);
        await curves.zoom(this.#span, this.#page.signal);
      }
    }
    this.#jobs = jobs;
    // Or a zoom would ask for the points of a job that has left, and may have been deleted.
    this.#curves = new Map(jobs.map(({ id }) => [id, this.#curves.get(id)]));
    this.#show();
  }

  get #shownSpan() {
    const last = Math.max(1, ...this.#jobs.map((job) => this.#curves.get(job.id).lastStep));
    return this.#span ?? [0, Math.ceil(last * 1.01)];
  }

  #zoom(span) {
    this.#span = wholeSpan(span);
    remember({ steps: this.#span?.join("-") });
    const reads = [...this.#curves.values()].map((each) =>
      each.zoom(this.#span, this.#page.signal),
    );
    this.#show();
    Promise.all(reads).then(() => this.#show(), this.#page.fail);
  }

  #onKey(event) {
    if (!event.target.matches(".plot") || event.ctrlKey || event.metaKey || event.altKey) return;
    const [span, moves] = [this.#shownSpan, KEYS[event.key]];
    if (moves) this.#zoom(span.map((step, end) => step + moves[end] * (span[1] - span[0])));
    else if (event.key === "0") this.#zoom(null);
    else return;
    event.preventDefault();
  }

  #toggleLog(name) {
    if (!this.#logs.delete(name)) this.#logs.add(name);
    remember({ log: [...this.#logs].join(",") });
    this.#show();
  }

  /** Makes the chart, and its group, when its series first appears. */
  #chart(name) {
    const [prefix] = splitName(name);
    if (!this.#groups.has(prefix)) {
      const grid = h(".charts");
      const order = [...Object.keys(GROUPS), prefix].indexOf(prefix);
      const later = [...this.#body.children].find((each) => each.dataset.order > order);
      this.#body.insertBefore(
        h("section", { "data-order": order }, h("h2", words(prefix)), grid),
        later ?? null,
      );
      this.#groups.set(prefix, grid);
    }
    if (!this.#charts.has(name)) {
      const actions = { zoom: (span) => this.#zoom(span), toggleLog: () => this.#toggleLog(name) };
      this.#charts.set(name, new Chart(name, { ...actions, signal: this.#page.signal }));
    }
    const chart = this.#charts.get(name);
    if (!chart.element.parentNode) this.#groups.get(prefix).append(chart.element);
    return chart;
  }

  #lines(name) {
    return this.#jobs.flatMap((job, at) => {
      const curves = this.#curves.get(job.id);
      if (!curves.names.includes(name)) return [];
      const colour = (this.#jobs.length === 1 && GROUPS[splitName(name)[0]]) || COLOURS[at];
      const about = { label: nameOf(job), latest: job.latest[name], resumed: resumedSteps(job) };
      // Each validation stands for itself: an average of them would hide the best one.
      const smoothing = name.startsWith("validation/") ? 0 : this.#smoothing;
      return { ...curves.points(name, smoothing), ...about, colour };
    });
  }

  #show() {
    const leading = new Set(["train/loss", ...this.#jobs.map((job) => job.best?.name)]);
    // Test scores are one point each, and the size of a split is no curve.
    const names = [...new Set(this.#jobs.flatMap((job) => this.#curves.get(job.id).names))]
      .filter((name) => !name.startsWith("test/") && name !== "validation/samples")
      .filter((name) => !this.#only || this.#only.includes(name))
      .sort((a, b) => leading.has(b) - leading.has(a));
    const shared = { span: this.#shownSpan, alone: this.#jobs.length === 1 };
    for (const name of names) {
      this.#chart(name).show({ ...shared, lines: this.#lines(name), log: this.#logs.has(name) });
    }
    for (const [name, chart] of this.#charts) if (!names.includes(name)) chart.element.remove();
    const reset = { symbol: "close", title: "Show the whole run", key: "reset" };
    const zoomed = this.#span && `Steps ${this.#span.map(count).join(" to ")}`;
    patch(
      this.#zoomed,
      zoomed
        ? button(zoomed, () => this.#zoom(null), reset)
        : h("span.hint", "Drag over a chart to zoom"),
    );
    this.#tools.hidden = !names.length;
    const absence = this.#jobs.some(isActive)
      ? ["No curves yet", "They appear with the first steps."]
      : ["No curves", "No step was logged."];
    patch(this.#vacancy, !names.length && empty("curve", ...absence));
  }
}
