// Shortcuts. An element with `aria-keyshortcuts` is clicked, or focused, by that key.

import { h } from "../lib/dom.js";
import { pairs } from "./basics.js";
import { openDialog } from "./dialogs.js";

const HELP = [
  ["/", "Search"],
  ["j k", "The next and the previous job"],
  ["x", "Select that job"],
  ["c", "Compare the selected jobs"],
  ["n", "A new job"],
  ["1 2 3", "A job's tabs, in their order"],
  ["+ - ← → 0", "On a chart: zoom in and out, move, reset"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

function showHelp() {
  const keys = (text) => text.split(" ").map((key) => h("kbd", key));
  openDialog("Keyboard", () => pairs(HELP.map(([text, effect]) => [effect, keys(text)])));
}

function moveFocus(by) {
  const links = [...document.querySelectorAll("tbody a.name")];
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[at < 0 ? 0 : at + by]?.focus();
}

const ACTIONS = {
  "?": showHelp,
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[type=checkbox]")?.click(),
};

export function onKey(event) {
  const typing = "textarea, select, input:not([type=checkbox], [type=radio], [type=range])";
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches(typing)) return;
  if (document.querySelector("dialog")) return;
  const target = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (each) => each.ariaKeyShortcuts === event.key,
  );
  if (target) target.matches("input") ? target.focus() : target.click();
  else if (event.key in ACTIONS) ACTIONS[event.key]();
  else return;
  event.preventDefault();
}
