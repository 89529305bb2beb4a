// The chart library. It is large, so only a page that draws fetches it.

import { h } from "../lib/dom.js";
import { sleep } from "../lib/timing.js";

let loading;

async function load() {
  while (!window.Plotly) {
    const script = h("script", { src: import.meta.resolve("../plotly.js") });
    await new Promise((resolve) => {
      script.onload = resolve;
      script.onerror = () => sleep(2000).then(resolve);
      document.head.append(script);
    });
    script.remove();
  }
  return window.Plotly;
}

export const loadPlotly = () => (loading ??= load());
