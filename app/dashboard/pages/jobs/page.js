// The live table of jobs. The server filters, sorts and pages, so their number does not matter.

import { address, link, remember, setTitle } from "../../lib/address.js";
import { list, read } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { capital } from "../../lib/format.js";
import { poll } from "../../lib/timing.js";
import { button, empty, heading } from "../../parts/basics.js";
import { jobTable, selectionBar } from "./table.js";
import { toolbar } from "./toolbar.js";
import { welcome } from "./welcome.js";

const FILTERS = ["q", "status", "kind", "trainer", "tag", "owner"];

export async function jobsPage(page) {
  const { root, signal } = page;
  setTitle("Jobs");
  const trainers = await list("trainers", { signal });
  const tools = toolbar(trainers, change, signal);
  const body = h(".stack");
  const listing = h("div", heading("Jobs"), tools, body);
  const greeting = welcome(trainers);
  /** The cursors of the pages before this one. */
  let earlier = [];
  let found;

  function change(changes) {
    if (!changes.cursor) earlier = [];
    remember({ cursor: null, ...changes });
    if (changes.sort) tools.querySelector("[name=sort]").value = changes.sort;
    refresh();
  }

  function pager({ cursor }) {
    const turn = (to) => {
      change({ cursor: to });
      scrollTo(0, 0);
    };
    const back = button(earlier.length ? "Previous" : "First", () => turn(earlier.pop()), {
      disabled: !cursor,
      key: "back",
    });
    const onward = () => {
      if (found.next === address().query.cursor) return;
      earlier.push(cursor);
      turn(found.next);
    };
    const next = button("Next", onward, { disabled: !found.next });
    return (cursor || found.next) && h("nav.pager", { "aria-label": "Pages" }, back, next);
  }

  function redraw() {
    const { query } = address();
    const narrowed = [...FILTERS, "cursor"].some((name) => query[name]);
    const shown = found.items.length || narrowed ? listing : greeting;
    if (shown.parentNode !== root) fill(root, shown);
    const chip = (name) =>
      query[name] &&
      button(`${capital(name)}: ${query[name]}`, () => change({ [name]: null }), {
        symbol: "close",
      });
    const rows = found.items.length
      ? jobTable(found.items, query, change, redraw)
      : empty("search", "No job matches", null, button("Show all jobs", link("/jobs")));
    patch(
      body,
      h(".actions", chip("tag"), chip("owner")),
      h(".panel.jobs", rows),
      pager(query),
      selectionBar(redraw),
    );
  }

  const refresh = poll(page, 2000, async () => {
    const { hash } = location;
    const wanted = [...FILTERS, "sort", "cursor"].map((name) => [name, address().query[name]]);
    const query = { ...Object.fromEntries(wanted), kind: address().query.kind?.split(",") };
    const answer = await read("jobs", { query, signal });
    if (hash !== location.hash) return;
    found = answer;
    redraw();
  });
}
