// What a server without jobs shows: a sample job for each trainer, one click away.

import { go } from "../../lib/address.js";
import { list, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { words } from "../../lib/format.js";
import { canCreate } from "../../lib/session.js";
import { logo } from "../../parts/bar.js";
import { button } from "../../parts/basics.js";

async function runSample(trainer) {
  const dataset = `sample-${trainer}`;
  if (!(await list("datasets")).some(({ name }) => name === dataset)) {
    await send("POST", "datasets", { json: { name: dataset, sample: trainer } });
  }
  const json = { trainer, dataset, preset: "small", name: `${words(trainer)} sample` };
  go(`/jobs/${(await send("POST", "jobs", { json })).id}`);
}

export function welcome(trainers) {
  const offer = ({ name, summary }, at) =>
    h(
      "section.panel",
      { "aria-label": words(name) },
      h("h2", words(name)),
      h("p.muted", summary),
      button("Run a sample job", () => runSample(name), {
        symbol: "play",
        class: !at && "primary",
      }),
    );
  const invitation =
    "Watch a small model learn from generated data. It takes minutes, even without a GPU; some fetch pretrained weights first.";
  return h(
    ".welcome",
    logo(),
    h("h1", "No jobs yet"),
    h("p.muted", canCreate() ? invitation : "Jobs appear here as soon as someone submits one."),
    canCreate() && h(".offers", trainers.filter((each) => each.has_sample).map(offer)),
  );
}
