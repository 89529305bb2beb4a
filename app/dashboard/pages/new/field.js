// The control for one field of a schema. Empty, it shows the value that the job would inherit.

import { h } from "../../lib/dom.js";
import { capital, literal } from "../../lib/format.js";
import { same } from "../../lib/nested.js";
import { parse } from "../../lib/schema.js";
import { prose } from "../../parts/basics.js";
import { input, select } from "../../parts/controls.js";

const shown = (value) => (value === null ? "not set" : (literal(value) ?? ""));

/** As text that is read back as the same value. */
function typed(field, value) {
  if (value === undefined) return "";
  const plain =
    Array.isArray(value) && value.every((each) => typeof each === "string")
      ? value.join(", ")
      : literal(value);
  return same(parse(field, plain), value) ? plain : JSON.stringify(value);
}

export function fieldControl(field, draft, onChange) {
  const { path, choices, suggestions } = field;
  const id = (part) => `${part}-${path}`;
  const props = { id: id("field"), "aria-describedby": `${id("problem")} ${id("hint")}` };
  const control = choices
    ? select([["", ""], ...choices.map((choice) => [JSON.stringify(choice), shown(choice)])], "", {
        name: path,
        ...props,
      })
    : input(path, { list: suggestions && id("list"), ...props });
  const valueOf = () =>
    choices ? (control.value ? JSON.parse(control.value) : undefined) : parse(field, control.value);
  control.oninput = () => {
    draft.set(path, valueOf());
    onChange();
  };
  const problem = h("small.problem", { id: id("problem") });
  const element = h(
    ".field",
    h("label", { for: props.id }, h("span", field.label ?? path.replace(/^config\./, ""))),
    control,
    suggestions &&
      h(
        "datalist",
        { id: id("list") },
        suggestions.map(([value, label]) => h("option", { value }, label)),
      ),
    problem,
    h("small", { id: id("hint") }, field.hint ?? prose(field.description)),
  );

  function update(message) {
    const [value, inherited] = [draft.get(path), draft.inherited(field)];
    if (!same(value, valueOf()))
      control.value = choices ? (JSON.stringify(value) ?? "") : typed(field, value);
    if (choices)
      control.options[0].text =
        inherited === undefined ? "inherited" : `${shown(inherited)} (default)`;
    else control.placeholder = field.placeholder ?? shown(inherited);
    element.classList.toggle("set", value !== undefined);
    control.ariaInvalid = message ? "true" : null;
    problem.textContent = capital(message ?? "");
    if (message && element.closest("details")) element.closest("details").open = true;
  }

  return { path, element, update };
}
