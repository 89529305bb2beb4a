// A training job's curves, under its test scores once it has them.

import { fill, h, patch } from "../../lib/dom.js";
import { Board } from "../../parts/board.js";
import { scorePanels } from "./results.js";

export function chartsTab(tab) {
  const [scores, board] = [h(".stack"), new Board(tab)];
  fill(tab.root, scores, board.element);
  return (job) => {
    patch(
      scores,
      scorePanels(job.result, (prefix) => prefix === "test"),
    );
    return board.refresh([job]);
  };
}
