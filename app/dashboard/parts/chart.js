// One series of one or more jobs. No user's text is given to plotly, which reads markup in it.

import { fill, h } from "../lib/dom.js";
import { count, number, splitName } from "../lib/format.js";
import { swatch } from "./basics.js";
import { loadPlotly } from "./plotly.js";

const HEIGHT = 196;
const DOTS_UP_TO = 24;
const CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  showAxisDragHandles: false,
};
// The style sheet colours the axes, so that a change of theme needs no drawing.
const AXIS = { zeroline: false, exponentformat: "e", ticklabelstandoff: 6 };

function tracesOf({ steps, values, smooth, colour }, at, { log, alone }) {
  const shared = { x: steps, type: "scatter", mode: "lines" };
  const y = smooth ?? values;
  const faint = {
    ...shared,
    y: values,
    hoverinfo: "skip",
    opacity: 0.25,
    line: { color: colour, width: 1 },
  };
  const line = {
    ...shared,
    y,
    meta: at,
    hoverinfo: "none",
    mode: steps.length <= DOTS_UP_TO ? "lines+markers" : "lines",
    line: { color: colour, width: 1.75 },
    marker: { color: colour, size: 5 },
  };
  // The wash under a line reaches down to its lowest point, so that it does not stretch the axis.
  const lowest = Math.min(...y.filter((value) => value !== null));
  const wash = {
    x: [steps[0], ...steps, steps.at(-1)],
    y: [lowest, ...y, lowest],
    mode: "none",
    hoverinfo: "skip",
    fill: "toself",
    fillgradient: {
      type: "vertical",
      colorscale: ["00", "38"].map((alpha, end) => [end, colour + alpha]),
    },
  };
  return [smooth && faint, alone && !log && !y.includes(null) && wash, line].filter(Boolean);
}

function layoutOf({ lines, span, log, alone }, width) {
  const marks = lines
    .flatMap(({ resumed, colour }) => resumed.map((step) => ({ step, colour })))
    .filter(({ step }) => step >= span[0] && step <= span[1]);
  const rule = ({ step, colour }) => ({
    type: "line",
    x0: step,
    x1: step,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: alone ? "#8b8d98" : colour, width: 1, dash: "2px,3px" },
  });
  const label = ({ step }) => ({
    text: "resumed",
    x: step,
    yref: "paper",
    y: 1,
    yanchor: "bottom",
    showarrow: false,
    borderpad: 0,
    font: { size: 10 },
  });
  const spike = { showspikes: true, spikemode: "across", spikethickness: -2, spikedash: "solid" };
  return {
    width,
    height: HEIGHT,
    margin: { l: 54, r: 18, t: 16, b: 30 },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    showlegend: false,
    hovermode: "x",
    hoverdistance: -1,
    // A finger must be able to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: {
      ...AXIS,
      ...spike,
      range: [...span],
      showgrid: false,
      nticks: Math.round(width / 64),
      exponentformat: "SI",
    },
    yaxis: {
      ...AXIS,
      type: log ? "log" : "linear",
      // A score that is still zero everywhere would get an axis from -1.
      rangemode: lines.some(({ values }) => values.some(Boolean)) ? "normal" : "nonnegative",
      fixedrange: true,
      automargin: true,
      nticks: 6,
      minorloglabels: "complete",
    },
    shapes: marks.map(rule),
    annotations: alone ? marks.slice(-1).map(label) : [],
  };
}

export class Chart {
  #plot = h(".plot", { tabindex: 0, role: "img" });
  #value = h("output", { "aria-live": "off" });
  #tip = h(".tip", { hidden: true });
  #scale = h("button.scale", { type: "button", title: "Logarithmic scale" }, "log");
  #view = null;
  #drawn = null;
  #visible = false;
  #zoom;

  constructor(name, { zoom, toggleLog, signal }) {
    this.name = name;
    this.#zoom = zoom;
    this.#scale.onclick = toggleLog;
    const caption = h(
      "figcaption",
      h("h3", { title: name }, splitName(name)[1]),
      this.#scale,
      this.#value,
    );
    this.element = h("figure.chart", { "aria-label": name }, caption, this.#plot, this.#tip);
    const resizes = new ResizeObserver(() => this.#draw());
    const scrolls = new IntersectionObserver(
      (entries) => {
        this.#visible = entries.at(-1).isIntersecting;
        this.#draw();
      },
      { rootMargin: "200px" },
    );
    for (const observer of [resizes, scrolls]) observer.observe(this.#plot);
    signal.addEventListener("abort", () => {
      this.#visible = false;
      for (const observer of [resizes, scrolls]) observer.disconnect();
      if (this.#drawn) window.Plotly.purge(this.#plot);
    });
  }

  /** `lines` are `{label, colour, steps, values, smooth, latest, resumed}`. */
  show(view) {
    this.#view = view;
    const [{ latest }] = view.lines;
    this.#value.textContent = view.alone ? (latest === null ? "not finite" : number(latest)) : "";
    this.#scale.ariaPressed = view.log;
    this.#plot.ariaLabel = `${this.name} from step ${view.span[0]} to ${view.span[1]}`;
    this.#draw();
  }

  async #draw() {
    const Plotly = await loadPlotly();
    const [view, width] = [this.#view, this.#plot.clientWidth];
    if (!this.#visible || !width) return;
    const wanted = JSON.stringify([view, width]);
    if (wanted === this.#drawn) return;
    const first = !this.#drawn;
    this.#drawn = wanted;
    const traces = view.lines.flatMap((line, at) => tracesOf(line, at, view));
    Plotly.react(this.#plot, traces, layoutOf(view, width), CONFIG);
    if (first) this.#listen();
  }

  #listen() {
    this.#plot.on("plotly_relayout", (changes) => {
      const span = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
      if (span[0] !== undefined) this.#zoom(span);
    });
    this.#plot.on("plotly_click", ({ event }) => event.detail === 2 && this.#zoom(null));
    this.#plot.on("plotly_hover", ({ points }) => this.#explain(points));
    this.element.onpointerleave = () => (this.#tip.hidden = true);
  }

  #explain(points) {
    const [{ x }] = points;
    const row = ({ data, pointIndex, x: step }) => {
      const { label, colour, values } = this.#view.lines[data.meta];
      const name = this.#view.alone ? splitName(this.name)[1] : label;
      return h(
        "p",
        swatch(colour),
        h("span", name),
        // Another job may have ended earlier, or have logged at other steps.
        step !== x && h("small", `at ${count(step)}`),
        h("b", number(values[pointIndex])),
      );
    };
    const [first, last] = this.#view.span;
    fill(this.#tip, h("small", `Step ${count(x)}`), points.toSorted((a, b) => b.y - a.y).map(row));
    this.#tip.classList.toggle("left", x > (first + last) / 2);
    this.#tip.hidden = false;
  }
}
