// Stored files. `<img>`, `<video>` and downloads send no token, so a job's URLs carry a link.

import { path, queryString, read } from "./api.js";
import { h } from "./dom.js";

const RENEW_MILLISECONDS = 30 * 60_000;
const HEAD_BYTES = 2 ** 17;
const links = new Map();

const artifactPath = (id, file) =>
  path`jobs/${id}/artifacts/` + file.split("/").map(encodeURIComponent).join("/");

export async function urlsOf(id, signal) {
  if (!(links.get(id)?.until > Date.now())) {
    const { link } = await read(path`jobs/${id}/links`, { method: "POST", signal });
    links.set(id, { link, until: Date.now() + RENEW_MILLISECONDS });
  }
  const signed = (url, query) => url + queryString({ ...query, link: links.get(id).link });
  return {
    artifact: (file) => signed(artifactPath(id, file)),
    weights: (checkpoint) => signed(path`jobs/${id}/weights`, { checkpoint }),
    csv: signed(path`jobs/${id}/metrics`, { format: "csv", max_points: 0 }),
    log: signed(path`jobs/${id}/logs`),
  };
}

/** Up to `most` of them; `more` says whether others follow. */
export async function listArtifacts(id, signal, { prefix, most = Infinity } = {}) {
  const items = [];
  let cursor;
  do {
    const query = { prefix, cursor, limit: Math.min(most - items.length, 10_000) };
    const page = await read(path`jobs/${id}/artifacts`, { query, signal });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor && items.length < most);
  return { items, more: Boolean(cursor) };
}

export const readArtifact = (id, file, options) => read(artifactPath(id, file), options);

/** The whole lines at the start of a text file; `more` says whether others follow. */
export async function firstLines(id, { path: file, size }, signal) {
  const more = size > HEAD_BYTES;
  const headers = more ? { Range: `bytes=0-${HEAD_BYTES}` } : {};
  const text = await readArtifact(id, file, { as: "text", headers, signal });
  return { lines: text.split("\n").slice(0, more || text.endsWith("\n") ? -1 : undefined), more };
}

/** For a file that has no link without the token, and so passes through the page. */
export function save(file) {
  const href = URL.createObjectURL(file);
  h("a", { href, download: file.name }).click();
  URL.revokeObjectURL(href);
}
