// Requests to the public API. URLs are relative, so that the server can sit under a path.

import { sleep } from "./timing.js";

const TOKEN_KEY = "traindock.token";
const READ_MILLISECONDS = 30_000;
const RETRY_MILLISECONDS = 1000;
const AWAY = [0, 502, 503, 504];

/** Tells of `online`, `offline` and `unauthorized`. */
export const connection = new EventTarget();

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (value) => localStorage.setItem(TOKEN_KEY, value),
  forget: () => localStorage.removeItem(TOKEN_KEY),
};

class Problem extends Error {
  /** Status 0 means that no answer came. */
  constructor(status, { code, detail, errors = [] } = {}) {
    super(detail ?? (status ? `the server answered ${status}` : "the server cannot be reached"));
    Object.assign(this, { status, code, errors });
  }
}

export function queryString(query = {}) {
  const pairs = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value !== undefined && value !== null && value !== "");
  const text = String(new URLSearchParams(pairs)).replaceAll("%2F", "/").replaceAll("%2C", ",");
  return text && `?${text}`;
}

/** A template tag: path`jobs/${id}` keeps whatever `id` holds inside its own segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

const authorization = () => (token.get() ? { Authorization: `Bearer ${token.get()}` } : {});

async function refusal(response) {
  const problem = new Problem(response.status, await response.json().catch(() => undefined));
  if (problem.code === "unauthorized") connection.dispatchEvent(new Event("unauthorized"));
  return problem;
}

async function fileOf(response) {
  const [, name] = response.headers.get("Content-Disposition").match(/(?:="|'')([^"]+)/);
  return new File([await response.blob()], decodeURIComponent(name));
}

/** One try. `as` is how the answer is read: `json`, `text`, `file` or `stream`. */
export async function send(method, url, { query, json, body, headers, signal, as = "json" } = {}) {
  try {
    const response = await fetch(url + queryString(query), {
      method,
      body: json === undefined ? body : JSON.stringify(json),
      headers: { ...authorization(), ...headers },
      cache: "no-store",
      signal,
    });
    if (!response.ok) throw await refusal(response);
    if (as === "stream") return response.body;
    if (as === "file") return await fileOf(response);
    return response.status === 204 ? null : await response[as]();
  } catch (error) {
    throw ["TypeError", "TimeoutError"].includes(error.name) ? new Problem(0) : error;
  }
}

/** A request that changes nothing, so it is repeated until the server is back. */
export async function read(url, { method = "GET", signal, ...options } = {}) {
  for (;;) {
    const limits = [AbortSignal.timeout(READ_MILLISECONDS), signal].filter(Boolean);
    try {
      const answer = await send(method, url, { ...options, signal: AbortSignal.any(limits) });
      connection.dispatchEvent(new Event("online"));
      return answer;
    } catch (error) {
      signal?.throwIfAborted();
      const away = AWAY.includes(error.status);
      connection.dispatchEvent(new Event(away ? "offline" : "online"));
      if (!away) throw error;
      await sleep(RETRY_MILLISECONDS, signal);
    }
  }
}

export const list = async (url, options) => (await read(url, options)).items;

/** PUTs a file. Only XMLHttpRequest tells how far an upload has come. */
export function upload(url, file, { signal, onProgress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onerror = () => reject(new Problem(0, { detail: "the upload was cut off" }));
    request.onabort = () => reject(signal.reason);
    request.onload = async () => {
      const { response, status } = request;
      if (status < 300) resolve(JSON.parse(response));
      else reject(await refusal(new Response(response, { status })));
    };
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
