// Signs in, and shows the page that the URL names.

import { address, link, setTitle } from "./lib/address.js";
import { connection, token } from "./lib/api.js";
import { fill, h, patch } from "./lib/dom.js";
import { capital } from "./lib/format.js";
import { canCreate, identify, me, redeem } from "./lib/session.js";
import { comparePage } from "./pages/compare.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job/page.js";
import { jobsPage } from "./pages/jobs/page.js";
import { modelsPage } from "./pages/models.js";
import { newJobPage } from "./pages/new/page.js";
import { signInPage } from "./pages/sign-in.js";
import { sweepPage } from "./pages/sweep/page.js";
import { sweepsPage } from "./pages/sweeps.js";
import { workersPage } from "./pages/workers.js";
import { bar } from "./parts/bar.js";
import { button, empty } from "./parts/basics.js";
import { onKey } from "./parts/keyboard.js";

/**
 * A page is called with `{root, signal, fail, onMove}` and what its pattern captures. It stays
 * open while that is the same only if it has set `onMove`.
 */
const ROUTES = [
  [/^\/(?:jobs)?$/, jobsPage, "jobs"],
  [/^\/jobs\/(\w+)(?:\/\w+)?$/, jobPage, "jobs"],
  [/^\/compare$/, comparePage, "jobs"],
  [/^\/new$/, newJobPage, "jobs"],
  [/^\/sweeps$/, sweepsPage, "sweeps"],
  [/^\/sweeps\/(\w+)$/, sweepPage, "sweeps"],
  [/^\/datasets$/, datasetsPage, "datasets"],
  [/^\/models$/, modelsPage, "models"],
  [/^\/workers$/, workersPage, "workers"],
  [/(?:)/, () => Promise.reject({ status: 404, message: "there is no such page" })],
];

const header = h("header.bar");
const main = h("main", { tabindex: -1 });
const offline = h(
  ".offline",
  { role: "status", hidden: true },
  h(".spinner"),
  "Reconnecting to the server…",
);
let current = null;

function signOut() {
  token.forget();
  location.reload();
}

function showBar(section) {
  const leave = button(`Sign out (${me.owner}, ${me.role})`, signOut, {
    symbol: "leave",
    bare: true,
  });
  const create = button("New job", link("/new"), {
    symbol: "plus",
    class: "primary",
    "aria-keyshortcuts": "n",
  });
  patch(header, bar(section, token.get() && leave, canCreate() && create));
}

async function open(show, key, ...captured) {
  current?.closing.abort();
  const closing = new AbortController();
  const fail = (error) => {
    if (closing.signal.aborted) return;
    closing.abort();
    if (error.status === undefined) reportError(error);
    const title = error.status === 404 ? "Not found" : "This page cannot be shown";
    page.onMove = null;
    setTitle(title);
    const way =
      error.status === 404 ? button("All jobs", link("/jobs")) : button("Try again", route);
    fill(main, empty("alert", title, capital(error.message), way));
  };
  const page = { root: h(".page"), signal: closing.signal, fail, onMove: null };
  current = { closing, page, key };
  fill(main, page.root);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  try {
    await show(page, ...captured);
  } catch (error) {
    fail(error);
  }
}

function askForToken(problem) {
  delete me.role;
  header.hidden = true;
  if (current?.key !== "sign-in" || problem) open(signInPage, "sign-in", route, problem);
}

async function route() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  let refusal;
  if (code) {
    history.replaceState(null, "", link("/jobs"));
    await redeem(code).catch((error) => (refusal = error));
  }
  try {
    if (code || !me.role) await identify();
  } catch (error) {
    return askForToken(refusal ?? (error.status === 401 ? null : error));
  }
  const { path } = address();
  const [pattern, show, section] = ROUTES.find(([each]) => each.test(path));
  const captured = path.match(pattern).slice(1);
  const key = `${pattern} ${captured}`;
  header.hidden = false;
  showBar(section);
  if (current?.key === key && current.page.onMove) current.page.onMove();
  else open(show, key, ...captured);
}

connection.addEventListener("online", () => (offline.hidden = true));
connection.addEventListener("offline", () => (offline.hidden = false));
connection.addEventListener("unauthorized", () => askForToken());
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
fill(document.body, header, main, offline);
route();
