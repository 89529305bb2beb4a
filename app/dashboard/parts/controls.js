// What forms are made of.

import { h } from "../lib/dom.js";

export const labelled = (label, control, hint) =>
  h(".field", h("label", h("span", label), control), hint && h("small", hint));

export const input = (name, props) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...props });

export function select(options, value, props) {
  const option = ([each, label]) => h("option", { value: each, selected: each === value }, label);
  return h("select", props, options.map(option));
}

/** One of a few, all in view. */
export function segments(label, options, value, onChange) {
  const segment = ([each, text]) => {
    const onchange = () => onChange(each);
    return h(
      "label",
      h("input", { type: "radio", name: label, checked: each === value, onchange }),
      text,
    );
  };
  return h(".segments", { role: "radiogroup", "aria-label": label }, options.map(segment));
}
