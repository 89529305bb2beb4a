// Building and updating elements. Strings only ever become text nodes, never markup.

const handlers = new WeakMap();
const isProps = (value) => value?.constructor === Object;
const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";
const asNodes = (children) =>
  children
    .flat(Infinity)
    .filter(isShown)
    .map((child) => (child instanceof Node ? child : new Text(child)));

/** `h("a.button", {href}, "Open")`. A `key` prop names an element that `patch` must keep apart. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const { class: more, style, key, ...props } = isProps(children[0]) ? children.shift() : {};
  if (classes.length || more) element.className = [...classes, more].filter(Boolean).join(" ");
  if (key !== undefined) element.dataset.key = key;
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  element.append(...asNodes(children));
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) {
      element[name] = value;
      handlers.set(element, [...(handlers.get(element) ?? []), name]);
    } else if (name === "value" && tag !== "option") element.value = value ?? "";
    else if (value === "" || isShown(value))
      element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...asNodes(children));
}

/** Like `fill`, but changes only what differs, so that focus, selection and playback stay. */
export function patch(parent, ...children) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const nodes = asNodes(children).map((wanted) => {
    const old = spare.get(keyOf(wanted))?.shift();
    return old ? update(old, wanted) : wanted;
  });
  for (const left of spare.values()) left.forEach((node) => node.remove());
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function update(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy refuses the style attribute, but not the style object.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of handlers.get(old) ?? []) old[name] = null;
  for (const name of handlers.get(wanted) ?? []) old[name] = wanted[name];
  handlers.set(old, handlers.get(wanted));
  if (old.type === "checkbox") old.checked = wanted.checked;
  patch(old, [...wanted.childNodes]);
  return old;
}
