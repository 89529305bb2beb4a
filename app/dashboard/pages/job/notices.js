// A job's notices, such as skipped data or other arithmetic after a resume, above its tabs.

import { list, path } from "../../lib/api.js";
import { h, patch } from "../../lib/dom.js";
import { capital, plural } from "../../lib/format.js";
import { isActive, stretchOf } from "../../lib/jobs.js";
import { poll } from "../../lib/timing.js";
import { notice } from "../../parts/basics.js";

const NEWEST_SHOWN = 3;

function listing(messages) {
  const lines = messages.map((message) => h("p", { key: message }, capital(message)));
  const earlier = lines.splice(0, lines.length - NEWEST_SHOWN);
  const folded =
    earlier.length > 0 &&
    h("details", h("summary", plural(earlier.length, "earlier notice")), earlier);
  return lines.length > 0 && notice("notes", "info", folded, lines);
}

/** Keeps `element` up to date, given each new state of the job through `update`. */
export function noticesOf(page, job) {
  const element = h("div");
  let readToTheEnd = null;

  const look = poll(page, 5000, async () => {
    const [stretch, active] = [stretchOf(job), isActive(job)];
    if (stretch === readToTheEnd) return;
    const notices = await list(path`jobs/${job.id}/notices`, { signal: page.signal });
    if (!active) readToTheEnd = stretch;
    patch(element, listing(notices.map(({ message }) => message)));
  });

  function update(latest) {
    if (stretchOf(latest) !== stretchOf(job)) look();
    job = latest;
  }
  return { element, update };
}
