// Numbers and names as people read them.

const UNITS = { degC: "°C", "m3/s": "m³/s", microstrain: "µε" };

export const unitOf = (unit) => UNITS[unit] ?? unit ?? "";

/** Return a number with two decimals, or with three significant digits if it is small. */
export function number(value) {
  if (value === null || value === undefined) return "–";
  const isSmall = value !== 0 && Math.abs(value) < 1;
  return (isSmall ? value.toPrecision(3) : value.toFixed(2)).replace(/^-/, "−");
}

export const quantity = (value, unit) =>
  value === null || value === undefined ? "–" : `${number(value)} ${unitOf(unit)}`.trim();

export const count = (total, noun) =>
  `${total.toLocaleString("en")} ${noun}${total === 1 ? "" : "s"}`;

/** Return a name from the API, such as out_of_service, as words. */
export const words = (name) =>
  name.replace(/[_.]/g, " ").replace(/^./, (first) => first.toUpperCase());

export const sectionName = (section) => (section === "dam" ? "Whole dam" : section);

/** Return any value from the API on one line. */
export function inline(value) {
  if (typeof value === "number" && !Number.isInteger(value))
    return String(Number(value.toPrecision(8)));
  if (value === null || typeof value !== "object") return String(value ?? "–");
  if (Array.isArray(value)) return value.map(inline).join(", ");
  const given = Object.entries(value).filter(([, each]) => each !== null && inline(each) !== "");
  const text = (each) => (each.constructor === Object ? `(${inline(each)})` : inline(each));
  return given.map(([key, each]) => `${key.replaceAll("_", " ")}: ${text(each)}`).join("; ");
}
