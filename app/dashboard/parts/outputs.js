// What a finished evaluation or prediction made: its pictures and clips, and its first rows.

import { h } from "../lib/dom.js";
import { firstLines, listArtifacts, urlsOf } from "../lib/files.js";
import { bytes, plural } from "../lib/format.js";
import { button, panel } from "./basics.js";
import { isClip, isPicture, media, records } from "./media.js";

const MOST = { files: 1000, media: 12, tables: 3, rows: 50, downloads: 8 };

const isOutput = ({ path }) => path !== "data_report.json" && !path.startsWith("tensorboard/");

async function readList(id, file, signal) {
  const { lines, more } = await firstLines(id, file, signal);
  const rows = lines.slice(0, MOST.rows).map((line) => JSON.parse(line));
  const cut = more || lines.length > rows.length;
  return { file, rows, cut, width: Object.keys(rows[0] ?? {}).length };
}

export async function outputsOf(id, signal, pictureOf) {
  const files = (await listArtifacts(id, signal, { most: MOST.files })).items.filter(isOutput);
  const urls = await urlsOf(id, signal);
  const download = (label, { path }, props) =>
    button(label, urls.artifact(path), { symbol: "download", download: "", ...props });
  const shown = [isClip, isPicture]
    .flatMap((is) => files.filter(({ path }) => is(path)))
    .slice(0, MOST.media);
  const listed = files
    .filter(({ path, size }) => path.endsWith(".jsonl") && size)
    .slice(0, MOST.tables);
  const others = files.filter((file) => !shown.includes(file) && !listed.includes(file));

  const frame = (file, content) =>
    panel(file.path, content, download("Download", file, { bare: true }));
  const lists = await Promise.all(listed.map((file) => readList(id, file, signal)));
  // The list with the most columns is the main one.
  const tables = lists
    .sort((a, b) => b.width - a.width)
    .map(({ file, rows, cut }) =>
      frame(file, [
        records(rows, pictureOf),
        cut && h("p.footnote", `The first ${plural(rows.length, "row")}.`),
      ]),
    );
  return h(
    ".stack",
    h(
      ".gallery",
      shown.map((file) => frame(file, h(".stage", media(file.path, urls.artifact(file.path))))),
    ),
    tables,
    h(
      ".actions",
      others
        .slice(0, MOST.downloads)
        .map((file) => download(`${file.path} (${bytes(file.size)})`, file)),
    ),
  );
}
