// The small pieces that every page is made of.

import { h } from "../lib/dom.js";
import { ago, capital, moment, percent, words } from "../lib/format.js";
import { icon } from "./icons.js";
import { acting, toast } from "./toasts.js";

/** `action` is a URL or a function. With `bare` only the icon shows. */
export function button(label, action, { symbol, bare, ...props } = {}) {
  const content = [symbol && icon(symbol), !bare && h("span", label)];
  const named = { key: label, ...(bare && { "aria-label": label, title: label }), ...props };
  const classes = bare ? "button.bare" : "button";
  return typeof action === "string"
    ? h(`a.${classes}`, { href: action, ...named }, content)
    : h(`button.${classes}`, { type: "button", onclick: acting(action), ...named }, content);
}

export function meter(share, label, kind) {
  const done = Math.min(1, Math.max(0, share));
  const props = { role: "progressbar", "aria-label": label, "aria-valuenow": percent(done) };
  return h(".meter", { class: kind, ...props }, h("span", { style: { width: `${100 * done}%` } }));
}

export const when = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));

export const heading = (title, note, ...actions) =>
  h("header.heading", h("div", h("h1", title), note && h("p.muted", note)), h(".actions", actions));

export const panel = (title, content, ...actions) =>
  h("section.panel", { key: title }, h("header", h("h2", title), h(".actions", actions)), content);

export const figure = (label, value, note, ...more) =>
  h(".figure", h("small", label), h("p", h("strong", value), note && h("small", note)), more);

export const empty = (symbol, title, note, ...actions) =>
  h(".empty", icon(symbol), h("h2", title), note && h("p.muted", note), h(".actions", actions));

export const notice = (kind, symbol, ...content) =>
  h(
    ".notice",
    { class: kind, role: kind === "bad" ? "alert" : "status" },
    icon(symbol),
    h("div", content),
  );

export const complaint = (message) => notice("bad", "alert", capital(message));

/** Why a job or a sweep failed. */
export const failure = ({ code, message }, ...more) =>
  notice("bad", "alert", h("b", words(code)), h("p.cause", message), more);

export const swatch = (color) => h("i.swatch", { style: { color } });

/** Columns are `{title, cell(row), class, sorted}`. */
export function table(columns, rows, rowProps = () => ({})) {
  const head = columns.map((column) =>
    h("th", { scope: "col", class: column.class, "aria-sort": column.sorted }, column.title),
  );
  const line = (row) =>
    h(
      "tr",
      rowProps(row),
      columns.map((column) => h("td", { class: column.class }, column.cell(row))),
    );
  return h(".scroller", h("table", h("thead", h("tr", head)), h("tbody", rows.map(line))));
}

export const pairs = (entries) =>
  h(
    "dl.pairs",
    entries.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export function copyButton(label, text) {
  const copy = async () => {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    if (!navigator.clipboard) return prompt("Copy this:", text);
    await navigator.clipboard.writeText(text);
    toast("Copied");
  };
  return button(label, copy, { symbol: "copy", bare: true });
}

export const code = (text) => h(".code", h("pre", { tabindex: 0 }, text), copyButton("Copy", text));

/** The API's descriptions mark code with backticks. */
export const prose = (text = "") =>
  text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));
