// Line icons on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const TRAY = "M2.5 10.5v2a1 1 0 0 0 1 1h9a1 1 0 0 0 1-1v-2";
const PATHS = {
  alert: `${RING}M8 4.75v3.75M8 11.1v.1`,
  check: "M3 8.5l3.25 3.25L13 4.75",
  clock: `${RING}M8 4.5V8l2.25 1.5`,
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M6.5 5.5h6a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1h-6a1 1 0 0 1-1-1v-6a1 1 0 0 1 1-1zM2.5 10.5v-7a1 1 0 0 1 1-1h7",
  curve: "M2.5 2.5v11h11M5.5 4c.75 4 3 6.25 8 6.5",
  down: "M8 3v10M4.5 9.5L8 13l3.5-3.5",
  download: `${TRAY}M8 2.5V10M5 7.25l3 3 3-3`,
  edit: "M2.5 13.5l.75-3.25L11 2.5 13.5 5l-7.75 7.75zM9.5 4L12 6.5",
  folder: "M2 4a1 1 0 0 1 1-1h3l1.5 2H13a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1H3a1 1 0 0 1-1-1z",
  gauge: "M3.2 12.5a6 6 0 1 1 9.6 0M8 9.25l2.75-3.25",
  info: `${RING}M8 7.5v3.75M8 4.8v.1`,
  leave: "M6.5 2.5h-3a1 1 0 0 0-1 1v9a1 1 0 0 0 1 1h3M6.5 8h7M10.75 5l3 3-3 3",
  model: "M8 1.75l5.5 3v6.5l-5.5 3-5.5-3v-6.5zM2.5 4.75l5.5 3 5.5-3M8 7.75v6.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3v10l8.5-5z",
  plus: "M8 3v10M3 8h10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3",
  spark: "M8 2c.5 3.75 2.25 5.5 6 6-3.75.5-5.5 2.25-6 6-.5-3.75-2.25-5.5-6-6 3.75-.5 5.5-2.25 6-6z",
  stop: "M5 4h6a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1z",
  theme: `${RING}M8 1.75v12.5M8 6.5l3.5-3.5M8 10l5.5-5M8 13.25l6-5.25`,
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  up: "M8 13V3M4.5 6.5L8 3l3.5 3.5",
  upload: `${TRAY}M8 10.25V2.75M5 5.5l3-3 3 3`,
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
