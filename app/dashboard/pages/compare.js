// Several jobs side by side: their curves, the settings in which they differ, and their scores.

import { address, link, setTitle } from "../lib/address.js";
import { list, path, read } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { NONE, literal, number } from "../lib/format.js";
import { isActive, nameOf } from "../lib/jobs.js";
import { flatten, same } from "../lib/nested.js";
import { poll } from "../lib/timing.js";
import { button, empty, heading, notice, panel, swatch, table } from "../parts/basics.js";
import { Board, COLOURS } from "../parts/board.js";
import { statusBadge } from "../parts/status.js";

function settingsOf({ kind, trainer, dataset, preset, weights, config, resources }) {
  return flatten({ kind, trainer, dataset, preset, weights, ...config, resources });
}

function matrix(jobs, names, cell) {
  const columns = jobs.map((job, at) => ({
    title: h("span.column", { title: nameOf(job) }, swatch(COLOURS[at]), h("span", nameOf(job))),
    cell: (name) => cell(name, at),
    class: "number",
  }));
  return table(
    [{ title: h("span.unseen", "Name"), cell: (name) => name, class: "muted" }, ...columns],
    names,
  );
}

function differences(jobs) {
  const settings = jobs.map(settingsOf);
  const names = [...new Set(settings.flatMap(Object.keys))].filter((name) =>
    settings.some((each) => !same(each[name], settings[0][name])),
  );
  if (!names.length) return h("p.footnote", "These jobs have the same settings.");
  return matrix(jobs, names, (name, at) => h("code", literal(settings[at][name]) ?? NONE));
}

function scores(jobs, trainers) {
  const names = [...new Set(jobs.flatMap((job) => Object.keys(job.result ?? {})))];
  if (!names.length) return h("p.footnote", "None of these jobs has a score yet.");
  const [{ trainer, dataset }] = jobs;
  // Scores on other data, or of another trainer, have no winner.
  const alike = jobs.every((job) => job.trainer === trainer && job.dataset === dataset);
  const goals = { loss: "min", ...trainers.find(({ name }) => name === trainer)?.best };
  return matrix(jobs, names, (name, at) => {
    const values = jobs.map((job) => job.result?.[name]);
    const numbers = values.filter((value) => typeof value === "number");
    const goal = alike && goals[name.replace(/^(validation|test)\//, "")];
    const wins = goal && new Set(numbers).size > 1 && values[at] === Math[goal](...numbers);
    return h("span", { class: wins ? "winner" : typeof values[at] }, number(values[at]));
  });
}

function legend(jobs) {
  const without = (job) =>
    link("/compare", {
      jobs: jobs
        .filter((each) => each !== job)
        .map(({ id }) => id)
        .join(","),
    });
  return jobs.map((job, at) =>
    h(
      "li",
      { key: job.id },
      swatch(COLOURS[at]),
      h("a", { href: link(`/jobs/${job.id}`) }, nameOf(job)),
      statusBadge(job),
      button(`Remove ${nameOf(job)}`, without(job), { symbol: "close", bare: true }),
    ),
  );
}

export async function comparePage(page) {
  const { root, signal } = page;
  setTitle("Compare");
  const ids = new Set(address().query.jobs?.split(",").filter(Boolean).slice(0, COLOURS.length));
  if (!ids.size) {
    const note = "Tick some in the list of jobs, then choose Compare.";
    return fill(
      root,
      empty("curve", "No jobs to compare", note, button("All jobs", link("/jobs"))),
    );
  }
  const trainers = await list("trainers", { signal });
  const [names, gone, tables, board] = [h("ul.legend"), h("div"), h(".columns"), new Board(page)];
  const sides = h(".comparison", { class: ids.size <= 3 && "few" }, tables, board.element);
  fill(root, heading("Compare"), h(".stack", gone, names, sides));

  poll(page, 2000, async () => {
    const jobs = [];
    for (const id of ids) {
      try {
        jobs.push(await read(path`jobs/${id}`, { signal }));
      } catch (error) {
        if (error.status !== 404) throw error;
        ids.delete(id);
        gone.append(notice("", "alert", `There is no job ${id}; it may have been deleted.`));
      }
    }
    patch(names, legend(jobs));
    patch(
      tables,
      panel("Settings that differ", differences(jobs)),
      panel("Scores", scores(jobs, trainers)),
    );
    await board.refresh(jobs);
    return jobs.some(isActive) ? 2000 : 10_000;
  });
}
