// The bar at the top of every page.

import { h } from "../lib/dom.js";
import { switchTheme } from "../lib/theme.js";
import { button } from "./basics.js";

const SECTIONS = {
  jobs: "Jobs",
  sweeps: "Sweeps",
  datasets: "Datasets",
  models: "Models",
  workers: "Workers",
};

export const logo = () => h("img.logo", { src: import.meta.resolve("../icon.svg"), alt: "" });

export function bar(current, ...extras) {
  const item = (name, href, label) =>
    h("a", { href, "aria-current": name === current && "page" }, label);
  const theme = { symbol: "theme", bare: true, "aria-keyshortcuts": "t" };
  return [
    h("a.brand", { href: "./#/jobs" }, logo(), h("span", "traindock")),
    h(
      "nav",
      { "aria-label": "Sections" },
      Object.entries(SECTIONS).map(([name, label]) => item(name, `./#/${name}`, label)),
      item("docs", "docs", "API"),
    ),
    h(".actions", button("Light or dark", switchTheme, theme), extras),
  ];
}
