// One job's series: a thinned overview that grows, and the detail of the span that is zoomed to.

import { path, read } from "./api.js";
import { stretchOf } from "./jobs.js";

const MOST_POINTS = 2000;
const EMPTY = { steps: [], values: [] };

const countBefore = (steps, step) => steps.findLastIndex((each) => each < step) + 1;

/** `base`, with the steps that `part` spans taken from `part`. */
function spliced(base = EMPTY, part = EMPTY) {
  if (!part.steps.length) return base;
  const start = countBefore(base.steps, part.steps[0]);
  const replaced = countBefore(base.steps, part.steps.at(-1) + 1) - start;
  return {
    steps: base.steps.toSpliced(start, replaced, ...part.steps),
    values: base.values.toSpliced(start, replaced, ...part.values),
  };
}

export class Curves {
  #overview = {};
  #detail = {};
  #stretch = null;
  #span = null;

  constructor(id) {
    this.id = id;
  }

  get names() {
    return Object.keys(this.#overview);
  }

  get lastStep() {
    return Math.max(0, ...Object.values(this.#overview).map(({ steps }) => steps.at(-1) ?? 0));
  }

  async #read(query, signal) {
    return (await read(path`jobs/${this.id}/metrics`, { query, signal })).series;
  }

  async refresh(job, signal) {
    const crowded = Object.values(this.#overview).some(({ steps }) => steps.length > MOST_POINTS);
    if (this.#stretch !== stretchOf(job) || crowded) {
      this.#overview = await this.#read({}, signal);
      this.#stretch = stretchOf(job);
      await this.zoom(this.#span, signal);
    } else if (job.status === "running") {
      // The last step again, since its validation scores come after its loss.
      const added = await this.#read({ after_step: Math.max(0, this.lastStep - 1) }, signal);
      for (const [name, points] of Object.entries(added)) {
        this.#overview[name] = spliced(this.#overview[name], points);
      }
    }
  }

  /** `span` is `[first, last]`, or null for the whole run. */
  async zoom(span, signal) {
    this.#span = span;
    const query = span && { after_step: span[0] ? span[0] - 1 : null, until_step: span[1] };
    const detail = span ? await this.#read(query, signal) : {};
    if (span === this.#span) this.#detail = detail;
  }

  /** Those in the span, and one beyond each end so that the line reaches the edges. */
  points(name, smoothing) {
    const { steps, values } = spliced(this.#overview[name], this.#detail[name]);
    const [first, last] = (this.#span ?? [0, Infinity]).map((step) => countBefore(steps, step));
    const cut = (all) => all.slice(Math.max(0, first - 1), last + 1);
    const smooth = smoothing ? cut(smoothed(values, smoothing)) : null;
    return { steps: cut(steps), values: cut(values), smooth };
  }
}

/** An exponential moving average, corrected for its start at zero. Gaps stay gaps. */
function smoothed(values, weight) {
  let [mean, total] = [0, 0];
  return values.map((value) => {
    if (value === null) return null;
    total = total * weight + 1;
    return (mean += (value - mean) / total);
  });
}
