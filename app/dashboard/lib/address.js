// The part of the URL after `#`: a path and a query, which together restore what is shown.

import { queryString } from "./api.js";

export function address() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { path: path || "/jobs", query: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (path, query) => `#${path}${queryString(query)}`;

export function go(path, query) {
  location.hash = link(path, query);
}

/** Notes a change of view in the URL, without a new entry in the history. */
export function remember(changes) {
  const { path, query } = address();
  history.replaceState(null, "", link(path, { ...query, ...changes }));
}

/** The form for a new job, filled in. */
export const newJobLink = (request) => link("/new", { request: JSON.stringify(request) });

export function setTitle(...parts) {
  document.title = [...parts, "traindock"].filter(Boolean).join(" · ");
}
