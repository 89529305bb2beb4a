// Nested settings, and the same as a flat object with dotted keys.

export const isObject = (value) => value?.constructor === Object;

export function flatten(object, prefix = "") {
  return Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) =>
      isObject(value) && Object.keys(value).length
        ? Object.entries(flatten(value, `${prefix}${key}.`))
        : [[prefix + key, value]],
    ),
  );
}

export const valueAt = (object, path) => path.split(".").reduce((part, key) => part?.[key], object);

/** Sets a value. `undefined` removes it, and the objects that this leaves empty. */
export function setValueAt(object, path, value) {
  const [key, ...rest] = path.split(".");
  if (rest.length) {
    const inner = setValueAt(
      Object.hasOwn(object, key) && isObject(object[key]) ? object[key] : {},
      rest.join("."),
      value,
    );
    return setValueAt(object, key, Object.keys(inner).length ? inner : undefined);
  }
  if (value === undefined) delete object[key];
  else object[key] = value;
  return object;
}

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
