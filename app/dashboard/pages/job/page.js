// One job: its state at the top, and a tab for each kind of output.

import { address, link, setTitle } from "../../lib/address.js";
import { list, path, read } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { isActive, nameOf, stretchOf } from "../../lib/jobs.js";
import { canCreate } from "../../lib/session.js";
import { poll } from "../../lib/timing.js";
import { percentDone } from "../../parts/status.js";
import { chartsTab } from "./charts.js";
import { configTab } from "./config.js";
import { dataTab } from "./data.js";
import { filesTab } from "./files.js";
import { logTab } from "./log.js";
import { noticesOf } from "./notices.js";
import { previewsTab } from "./previews.js";
import { resultsTab } from "./results.js";
import { summary } from "./summary.js";
import { tryTab } from "./try.js";

/** A tab at rest is still redrawn this often, which renews the links in it. */
const RESTING_MILLISECONDS = 10 * 60_000;

/**
 * A tab is called with `{root, signal, fail, trainer}` and returns `update(job)`, which
 * is called when the job's state changes, and `every` so many milliseconds while it runs.
 */
function tabsOf(job, trainer) {
  const training = job.kind === "train";
  return [
    training && { name: "charts", title: "Charts", open: chartsTab, every: 0 },
    training && { name: "previews", title: "Previews", open: previewsTab, every: 3000 },
    training &&
      trainer?.predicts_from &&
      canCreate() && { name: "try", title: "Try it", open: tryTab, every: 3000 },
    !training && {
      name: "results",
      title: "Results",
      open: resultsTab,
      every: RESTING_MILLISECONDS,
    },
    job.kind !== "export" && { name: "data", title: "Data", open: dataTab, every: 2000 },
    { name: "log", title: "Log", open: logTab, every: 0 },
    { name: "config", title: "Config", open: configTab, every: 0 },
    { name: "files", title: "Files", open: filesTab, every: 3000 },
  ].filter(Boolean);
}

export async function jobPage(page, id) {
  const { root, signal } = page;
  const readJob = () => read(path`jobs/${id}`, { signal });
  let [job, trainers] = await Promise.all([readJob(), list("trainers", { signal })]);
  const trainer = trainers.find(({ name }) => name === job.trainer);
  const tabs = tabsOf(job, trainer);
  const [top, nav, body] = [h(".stack"), h("nav.tabs", { "aria-label": "Job" }), h(".tab")];
  const notices = noticesOf(page, job);
  let shown;

  async function updateTab(tab) {
    const state = JSON.stringify([stretchOf(job), job.name, job.tags, job.priority]);
    const every = job.status === "running" ? tab.every : RESTING_MILLISECONDS;
    if (state === tab.state && Date.now() - tab.updatedAt < every) return;
    Object.assign(tab, { state, updatedAt: Date.now() });
    try {
      await tab.update(job);
    } catch (error) {
      // A file can go between being listed and being read, when the job goes back to a checkpoint.
      if (error.status === 404) tab.state = null;
      else if (!tab.closing.signal.aborted) throw error;
    }
  }

  const refresh = poll(page, 1000, async () => {
    job = await readJob();
    setTitle(job.status === "running" && percentDone(job), nameOf(job));
    patch(top, summary(job, refresh, trainer));
    notices.update(job);
    await updateTab(shown);
    return isActive(job) ? 1000 : 3000;
  });

  page.onMove = () => {
    const wanted = tabs.find(({ name }) => address().path.endsWith(`/${name}`)) ?? tabs[0];
    const item = (tab, at) => {
      const href = link(`/jobs/${id}/${tab.name}`);
      return h(
        "a",
        { href, "aria-current": tab === wanted && "page", "aria-keyshortcuts": at + 1 },
        tab.title,
      );
    };
    patch(nav, tabs.map(item));
    shown?.closing.abort();
    const closing = new AbortController();
    const fail = (error) => closing.signal.aborted || page.fail(error);
    const context = {
      root: h(".stack"),
      signal: AbortSignal.any([signal, closing.signal]),
      fail,
      trainer,
    };
    fill(body, context.root);
    shown = { ...wanted, closing, update: wanted.open(context) };
    refresh();
  };
  fill(root, h(".stack", top, notices.element), nav, body);
  page.onMove();
}
