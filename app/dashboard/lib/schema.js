// From a JSON Schema to form fields, and from what is typed in them to values.

export const referenceName = (schema) => schema.$ref?.split("/").pop();

function alternatives(schema, definitions) {
  if (schema.$ref) return alternatives(definitions[referenceName(schema)], definitions);
  return schema.anyOf?.flatMap((each) => alternatives(each, definitions)) ?? [schema];
}

function choicesOf(schema) {
  if ("const" in schema) return [schema.const];
  return schema.enum ?? { boolean: [true, false], null: [null] }[schema.type];
}

const typesOf = (kinds) => new Set(kinds.map((kind) => kind.type));

/** One field for each value that is not itself an object of fixed keys. */
export function fieldsOf(schema, definitions, prefix = "", defaults = {}) {
  return Object.entries(schema.properties).flatMap(([key, property]) => {
    const kinds = alternatives(property, definitions);
    const fallback = key in defaults ? defaults[key] : property.default;
    if (kinds.length === 1 && kinds[0].properties) {
      return fieldsOf(kinds[0], definitions, `${prefix}${key}.`, fallback ?? {});
    }
    const choices = kinds.map(choicesOf);
    return {
      path: prefix + key,
      description: property.description,
      default: fallback,
      types: typesOf(kinds),
      itemTypes: typesOf(kinds.flatMap((kind) => alternatives(kind.items ?? {}, definitions))),
      choices: choices.every(Boolean) ? choices.flat() : null,
    };
  });
}

function asJson(text) {
  try {
    // JSON.stringify would send an overflowing number as null.
    return JSON.parse(text, (_, value) => (Math.abs(value) === Infinity ? text : value));
  } catch {
    return undefined;
  }
}

/** What cannot be read stays text, so that the server's check says what is wrong with it. */
export function parse({ types, itemTypes }, typed) {
  const text = typed.trim();
  if (!text) return undefined;
  const value = asJson(text);
  if (value === null && types.has("null")) return null;
  if (types.has("array") && !types.has("string") && !Array.isArray(value)) {
    if (text.startsWith("{")) return asJson(`[${text}]`) ?? text;
    const items = text.split(",").map((part) => parse({ types: itemTypes ?? new Set() }, part));
    return items.filter((item) => item !== undefined);
  }
  const type = Array.isArray(value) ? "array" : typeof value;
  if (types.has(type) || (type === "number" && types.has("integer"))) return value;
  if (types.has("string")) return text;
  return Number.isFinite(Number(text)) ? Number(text) : (value ?? text);
}
