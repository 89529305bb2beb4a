// The request that the form edits, and what the server would fill in for the rest.

import { address } from "../../lib/address.js";
import { isObject, setValueAt, valueAt } from "../../lib/nested.js";

const OTHER_LENGTH = { "config.steps": "config.epochs", "config.epochs": "config.steps" };

function requestInAddress() {
  try {
    const request = JSON.parse(address().query.request);
    return isObject(request) ? request : {};
  } catch {
    return {};
  }
}

export class Draft {
  #trainers;
  /** The server's answer to the last request that it accepted. */
  resolved = null;

  constructor(trainers) {
    this.#trainers = trainers;
    this.request = { trainer: trainers[0].name, ...requestInAddress() };
    if (this.request.kind === "train") delete this.request.kind;
  }

  get kind() {
    return this.request.kind ?? "train";
  }

  get trainer() {
    return this.#trainers.find(({ name }) => name === this.request.trainer) ?? this.#trainers[0];
  }

  get(path) {
    return valueAt(this.request, path);
  }

  set(path, value) {
    setValueAt(this.request, path, value);
    if (value && path in OTHER_LENGTH) setValueAt(this.request, OTHER_LENGTH[path], undefined);
    if (["kind", "trainer", "preset", "weights"].includes(path)) this.resolved = null;
    if (path === "trainer") for (const key of ["preset", "config"]) delete this.request[key];
    if (path === "kind") delete this.request.preset;
  }

  /** The value that a field has if it is left empty; undefined where only the server knows. */
  inherited(field) {
    if (field.path in OTHER_LENGTH && this.get(OTHER_LENGTH[field.path])) return null;
    if (this.resolved && this.get(field.path) === undefined)
      return valueAt(this.resolved, field.path);
    if (this.request.weights && field.path.startsWith("config.")) return undefined;
    const config = this.trainer.presets[this.request.preset ?? "default"];
    const preset = valueAt({ config }, field.path);
    return preset === undefined ? field.default : preset;
  }
}
