// Numbers, times and names as people read them.

export const NONE = "–";

const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

export const count = (value) => Math.round(value).toLocaleString("en");
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function number(value) {
  if (typeof value !== "number") return value ?? NONE;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e9)) return value.toExponential(2).replace(/\.?0+e/, "e");
  return size >= 1000 ? count(value) : significant.format(value);
}

/** Rounded down, so that only the whole is 100. In floating point, 0.29 * 100 is under 29. */
export const percent = (share) => Math.floor(share * 100 + 1e-9);

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (seconds > 30 * 86400) return new Date(time).toLocaleDateString();
  for (const [unit, length] of Object.entries({ day: 86400, hour: 3600, minute: 60 })) {
    if (seconds >= length) return relative.format(-Math.floor(seconds / length), unit);
  }
  return "just now";
}

/** A first word that is a name in code, such as `train/loss`, stays as it is. */
export const capital = (text) =>
  text.replace(/^[a-z](?=[a-z0-9]*[,:;]?( |$))/, (first) => first.toUpperCase());
export const words = (name) => (name === "reid" ? "Re-ID" : capital(name.replaceAll("_", " ")));
/** `train/loss` is `["train", "loss"]`. */
export const splitName = (name) =>
  name
    .match(/^(?:([^/]*)\/)?(.*)$/s)
    .slice(1)
    .map((x) => x ?? "");
/** A config value as one would type it. */
export const literal = (value) => (typeof value === "string" ? value : JSON.stringify(value));
/** Any value of JSON as text, a number rounded. */
export const readable = (value) => (typeof value === "number" ? number(value) : literal(value));
