// A job's files as pictures, clips and tables. None is ever put into the page as markup.

import { h } from "../lib/dom.js";
import { literal, number } from "../lib/format.js";
import { isObject } from "../lib/nested.js";
import { table } from "./basics.js";

const SHOWN_IN_CELL = 8;

export const isPicture = (path) => /\.(png|jpe?g|gif|webp)$/i.test(path);
export const isClip = (path) => /\.(mp4|webm)$/i.test(path);

export function media(path, src) {
  if (isPicture(path)) return h("img", { src, alt: path });
  const autoplay = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  const props = {
    src,
    autoplay,
    loop: true,
    controls: true,
    playsinline: true,
    "aria-label": path,
  };
  return Object.assign(h("video", props), { muted: true });
}

function cell(value, pictureOf) {
  if (Array.isArray(value) && value.some(isObject)) {
    return h(
      ".ranked",
      value.slice(0, SHOWN_IN_CELL).map((each) => cell(each, pictureOf)),
    );
  }
  if (isObject(value))
    return h(
      "div",
      Object.values(value).map((each) => h("div", cell(each, pictureOf))),
    );
  const src = typeof value === "string" && pictureOf?.(value);
  if (src) return h("img.thumbnail", { src, alt: value, title: value });
  return Array.isArray(value) || typeof value === "boolean" ? literal(value) : number(value);
}

/**
 * Where rows have a `truth` and a `prediction`, a wrong prediction stands out. `pictureOf(name)`
 * may give a URL, to show in place of a file's name.
 */
export function records(rows, pictureOf) {
  const columns = [...new Set(rows.flatMap(Object.keys))].map((key) => ({
    title: key,
    cell: (row) => cell(row[key], pictureOf),
    class: typeof rows[0][key] === "number" ? "number" : key === "prediction" && key,
  }));
  const marked = (row) => ({ class: "truth" in row && row.truth !== row.prediction && "wrong" });
  return h(".records", table(columns, rows, marked));
}

/** Lines with tabs are a table under a header; others stay as they are. */
export function textSample(lines) {
  const [header = [], ...rows] = lines.map((line) => line.split("\t"));
  if (header.length < 2 || !rows.length) return h("pre.sample", lines.join("\n"));
  return records(rows.map((row) => Object.fromEntries(header.map((key, at) => [key, row[at]]))));
}
