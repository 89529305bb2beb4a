// A place to drop files or folders on, or to click for choosing files.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

/** A dropped folder's files are named by their paths. */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [new File([file], entry.fullPath.slice(1), { type: file.type })];
  }
  const [reader, files] = [entry.createReader(), []];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    for (const each of entries) files.push(...(await filesIn(each)));
  }
}

export function dropzone({ title, hint, accept, multiple = false, onFiles }) {
  const picker = h("input.unseen", { type: "file", accept, multiple });
  const zone = h("label.dropzone", picker, icon("upload"), h("strong", title), h("small", hint));
  const deliver = (files) => files.length && onFiles(files);
  picker.onchange = () => {
    deliver([...picker.files]);
    picker.value = "";
  };
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const { files, items } = event.dataTransfer;
    const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const walk = multiple && entries.some((entry) => entry.isDirectory);
    deliver(walk ? (await Promise.all(entries.map(filesIn))).flat() : [...files]);
  };
  return zone;
}
