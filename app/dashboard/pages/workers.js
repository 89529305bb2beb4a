// Workers, their devices, and the jobs on them.

import { link, setTitle } from "../lib/address.js";
import { list, path, send } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { capital, plural } from "../lib/format.js";
import { nameOf } from "../lib/jobs.js";
import { isAdmin } from "../lib/session.js";
import { poll } from "../lib/timing.js";
import { button, empty, heading, meter, notice, prose } from "../parts/basics.js";
import { percentDone } from "../parts/status.js";

const LOOKS = { ready: "succeeded", draining: "paused", stopping: "cancelled" };

const gauge = (label, share, text) =>
  h(".gauge", h("p", h("span.muted", label), h("span", text)), meter(share, label));
const load = (label, percent) =>
  percent !== null && gauge(label, percent / 100, `${Math.round(percent)}%`);
const memory = ({ memory_gb: all, memory_used_gb: used }) =>
  all !== null &&
  used !== null &&
  gauge("Memory", used / all, `${used.toFixed(1)} of ${Math.round(all)} GB`);

function deviceCard(device, running) {
  const tenant = ([id, share]) => {
    const job = running.find((each) => each.id === id);
    const name = h("a", { href: link(`/jobs/${id}`) }, job ? nameOf(job) : id);
    const notes = [share < 1 && `${share} of it`, job && percentDone(job)];
    return h("p.tenant", { key: id }, name, h("span.muted", notes.filter(Boolean).join(" · ")));
  };
  const tenants = Object.entries(device.jobs).map(tenant);
  return h(
    ".device",
    { key: device.name, class: tenants.length > 0 && "busy" },
    h("p", h("b", device.name), h("span.muted", device.model)),
    load("Load", device.percent),
    memory(device),
    tenants.length
      ? tenants
      : h("p.tenant.muted", device.foreign ? "Filled by another program" : "Free"),
  );
}

function pluginCard({ source, trainers, version, error }) {
  if (error) return notice("bad", "alert", h("b", source), ` cannot be loaded: ${error}`);
  const state = version ? `version ${version}` : "loading…";
  return h(
    ".device",
    h("p", h("b", trainers.join(", ") || "Plugin"), h("span.muted", state)),
    h("small.muted", source),
  );
}

function workerCard(worker, running, done) {
  const { name, status } = worker;
  const order = (verb) => () => send("POST", path`workers/${name}/${verb}`).then(done);
  const control =
    status === "draining"
      ? button("Resume", order("resume"), { symbol: "play" })
      : button("Drain", order("drain"), {
          symbol: "pause",
          title: "Finish its jobs, and take no more",
        });
  return h(
    "section.panel.worker",
    { key: name, "aria-label": name },
    h(
      "header",
      h("h2", name),
      h("span.status", { class: LOOKS[status] }, capital(status)),
      h(".actions", isAdmin() && control),
    ),
    h(".machine", load("Processors", worker.cpu_percent), memory(worker)),
    h(
      ".devices",
      worker.devices.map((device) => deviceCard(device, running)),
    ),
    worker.plugins.length > 0 && h(".devices", worker.plugins.map(pluginCard)),
  );
}

export function workersPage(page) {
  const { root, signal } = page;
  setTitle("Workers");
  const refresh = poll(page, 2000, async () => {
    const workers = await list("workers", { signal });
    const running = await list("jobs", { query: { status: "running", limit: 200 }, signal });
    const devices = workers.flatMap((worker) => worker.devices);
    const free = devices.filter((each) => !each.foreign && !Object.keys(each.jobs).length);
    const note = workers.length > 0 && `${plural(devices.length, "device")}, ${free.length} free`;
    const none = h(
      ".panel",
      empty(
        "gauge",
        "No worker is running",
        prose("Jobs wait until `traindock worker` is started."),
      ),
    );
    patch(
      root,
      heading("Workers", note),
      h(
        ".stack",
        workers.length ? workers.map((each) => workerCard(each, running, refresh)) : none,
      ),
    );
  });
}
