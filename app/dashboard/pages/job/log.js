// The end of a job's log. It follows new lines until the reader scrolls up or selects text.

import { path, read } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { urlsOf } from "../../lib/files.js";
import { count } from "../../lib/format.js";
import { button } from "../../parts/basics.js";

const TAIL = 2000;

function line(text) {
  const [, time, rest] = text.match(/^(?:(\d{4}-[\d-]+T[\d:]+Z) +)?(.*)$/s);
  const clock = new Date(time).toTimeString().slice(0, 8);
  return h(
    "div",
    { key: text },
    time && h("time.muted", { title: time }, `${clock}  `),
    rest || " ",
  );
}

export function logTab({ root, signal }) {
  const [lines, tools] = [
    h("pre.log", { tabindex: 0, role: "log", "aria-label": "Log" }),
    h("header"),
  ];
  let [text, shown, url] = ["", null, null];
  const isAtEnd = () => lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
  const toEnd = () => (lines.scrollTop = lines.scrollHeight);

  function draw() {
    const selection = getSelection();
    const following = isAtEnd() && (selection.isCollapsed || !lines.contains(selection.anchorNode));
    if (following && text !== shown) {
      patch(
        lines,
        text
          ? text.replace(/\n$/, "").split("\n").map(line)
          : h("span.muted", "Nothing has been logged yet."),
      );
      shown = text;
      toEnd();
    }
    const note = lines.childElementCount >= TAIL ? `The last ${count(TAIL)} lines` : "Log";
    const follow = !isAtEnd() && button("Follow", toEnd, { symbol: "down" });
    patch(
      tools,
      h("h2", note),
      h(".actions", follow, button("Download", url, { symbol: "download", download: "log.txt" })),
    );
  }

  lines.onscroll = draw;
  fill(root, h("section.panel", tools, lines));
  return async ({ id }) => {
    url = (await urlsOf(id, signal)).log;
    text = await read(path`jobs/${id}/logs`, { query: { tail: TAIL }, as: "text", signal });
    draw();
  };
}
