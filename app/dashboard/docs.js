// The API's reference page, drawn from its OpenAPI description.

import { read } from "./lib/api.js";
import { curl } from "./lib/curl.js";
import { fill, h } from "./lib/dom.js";
import { capital, words } from "./lib/format.js";
import { referenceName } from "./lib/schema.js";
import { bar } from "./parts/bar.js";
import { button, code, heading, prose, table } from "./parts/basics.js";
import { onKey } from "./parts/keyboard.js";

const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

const api = await read("openapi.json");
const { schemas } = api.components;

const between = (parts, separator) =>
  parts.flatMap((part, at) => (at ? [separator, part] : [part]));

function typeOf(schema = {}) {
  const name = referenceName(schema);
  if (name) return h("a", { href: `#${name}` }, name);
  const options = schema.anyOf ?? schema.oneOf;
  if (options) return between(options.map(typeOf), " | ");
  if ("const" in schema || schema.enum)
    return (schema.enum ?? [schema.const]).map((each) => JSON.stringify(each)).join(" | ");
  if (schema.type === "array")
    return ["[", between((schema.prefixItems ?? [schema.items]).map(typeOf), ", "), "]"];
  if (schema.additionalProperties?.constructor === Object)
    return ["{name: ", typeOf(schema.additionalProperties), "}"];
  const bounds = Object.entries(BOUNDS)
    .filter(([key]) => key in schema)
    .map(([key, sign]) => `${sign}\u00a0${schema[key]}`);
  return [schema.format === "date-time" ? "time" : (schema.type ?? "any"), ...bounds].join(" ");
}

/** Rows are `{name, schema, description, note}`. */
function fieldTable(title, rows) {
  const fallback = ({ schema }) =>
    "default" in schema && h("small", "Default ", h("code", JSON.stringify(schema.default)));
  const columns = [
    { title, cell: ({ name, note }) => [h("code", name), note && h("small", note)] },
    { title: "Type", cell: ({ schema }) => h("code.muted", typeOf(schema)) },
    {
      title: "Meaning",
      cell: (row) => [prose(row.description ?? row.schema.description), fallback(row)],
    },
  ];
  return rows.length > 0 && table(columns, rows);
}

function propertiesOf({ properties = {}, required = [] }, title) {
  const row = ([name, schema]) => ({
    name,
    schema,
    note: title === "Body" && required.includes(name) && "required",
  });
  return fieldTable(title, Object.entries(properties).map(row));
}

function answersOf({ responses }) {
  const row = ([name, { description, content = {} }]) => ({
    name,
    description,
    schema: {
      anyOf: Object.entries(content).map(([type, { schema }]) =>
        schema?.$ref ? schema : { type },
      ),
    },
  });
  return fieldTable("Answer", Object.entries(responses).map(row));
}

function operationCard({ method, path, operation }) {
  const content = operation.requestBody?.content;
  const sent = content?.["application/json"]?.schema;
  const body = sent && schemas[referenceName(sent.anyOf?.[0] ?? sent)];
  const parameters = operation.parameters ?? [];
  const needed = parameters
    .filter((each) => each.required && each.in === "query")
    .map(({ name }) => `${name}={${name}}`);
  const url = [path.slice(1), needed.join("&")].filter(Boolean).join("?");
  const example = {
    json: body && (body.examples?.[0] ?? {}),
    file: content && !sent && "FILE",
    open: !operation.security,
  };
  const [summary, ...rest] = (operation.description ?? "").split("\n\n");
  return h(
    "details",
    { id: operation.operationId },
    h(
      "summary",
      h("span.method", { class: method }, method.toUpperCase()),
      h("code", path),
      h("span.muted", prose(summary)),
    ),
    h(
      ".explanation",
      rest.map((paragraph) => h("p", prose(paragraph))),
      code(curl(method.toUpperCase(), url, example)),
    ),
    fieldTable(
      "Parameter",
      parameters.map((each) => ({
        ...each,
        note: `${each.in}${each.required ? ", required" : ""}`,
      })),
    ),
    body && propertiesOf(body, "Body"),
    answersOf(operation),
  );
}

function schemaCard([name, schema]) {
  // The events are one of several objects, each with its name and the schema of its data.
  const event = ({ properties: { event, data } }) => ({
    name: event.const,
    schema: data.contentSchema,
  });
  const content = schema.oneOf
    ? fieldTable("Event", schema.oneOf.map(event))
    : propertiesOf(schema, "Field");
  const title = h("summary", h("code", name), h("span.muted", prose(schema.description)));
  return h("details", { id: name }, title, content || h(".explanation", h("code", typeOf(schema))));
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
  target?.scrollIntoView();
}

const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => ({ method, path, operation })),
);
const sections = [...Map.groupBy(operations, ({ operation }) => operation.tags?.[0] ?? "other")]
  .map(([tag, members]) => [tag, members.map(operationCard)])
  .concat([["schemas", Object.entries(schemas).sort().map(schemaCard)]]);
const contents = sections.map(([tag]) => h("a", { href: `#${tag}` }, capital(tag)));
const section = ([tag, cards]) =>
  h("section", { id: tag }, h("h2", words(tag)), h(".panel", cards));

fill(
  document.body,
  h("header.bar", bar("docs")),
  h(
    "main",
    heading(
      `API ${api.info.version}`,
      api.info.summary,
      button("openapi.json", "openapi.json", { symbol: "download" }),
    ),
    h(
      ".reference",
      h("nav", { "aria-label": "Contents" }, contents),
      h(".stack", sections.map(section)),
    ),
  ),
);
addEventListener("hashchange", reveal);
addEventListener("keydown", onKey);
reveal();
