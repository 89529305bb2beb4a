// What a finished evaluation or prediction made: its pictures and clips, and its first rows.

import { h } from "../lib/dom.js";
import { firstLines, listArtifacts, urlsOf } from "../lib/files.js";
import { bytes } from "../lib/format.js";
import { button, panel } from "./basics.js";
import { isClip, isPicture, media, records } from "./media.js";

const MOST = { files: 1000, media: 12, tables: 3, rows: 50, downloads: 8 };

const isOutput = ({ path }) => path !== "data_report.json" && !path.startsWith("tensorboard/");

export async function outputsOf(id, signal) {
  const files = (await listArtifacts(id, signal, { most: MOST.files })).items.filter(isOutput);
  const urls = await urlsOf(id, signal);
  const download = (label, { path }, props) =>
    button(label, urls.artifact(path), { symbol: "download", download: "", ...props });
  const shown = [isClip, isPicture].flatMap((is) => files.filter(({ path }) => is(path))).slice(0, MOST.media);
  const listed = files.filter(({ path, size }) => path.endsWith(".jsonl") && size).slice(0, MOST.tables);
  const others = files.filter((file) => !shown.includes(file) && !listed.includes(file));

  const frame = (file, content) => panel(file.path, content, download("Download", file, { bare: true }));
  const tables = listed.map(async (file) => {
    const lines = await firstLines(id, file, signal);
    const rest = lines.length > MOST.rows && h("p.footnote", `The first ${MOST.rows} rows.`);
    return frame(file, [records(lines.slice(0, MOST.rows).map((line) => JSON.parse(line))), rest]);
  });
  return h(
    ".stack",
    h(".gallery", shown.map((file) => frame(file, h(".stage", media(file.path, urls.artifact(file.path)))))),
    await Promise.all(tables),
    h(".actions", others.slice(0, MOST.downloads).map((file) => download(`${file.path} (${bytes(file.size)})`, file))),
  );
}
