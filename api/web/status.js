// How each sensor stands. A status is a word and a shape as well as a colour.

import { DAY, duration, when } from "./clock.js";
import { h } from "./dom.js";
import { quantity, words } from "./format.js";
import { link } from "./route.js";
import { now, twin } from "./twin.js";

/** The statuses, worst first, each with its sign. */
export const SIGNS = { alarm: "▲", outlier: "◆", stale: "◷", silent: "○", off: "⊘", normal: "✓" };
const ORDER = Object.keys(SIGNS);
const UNSCHEDULED_MS = 35 * DAY; // without an interval, a monthly round is the slowest that counts

export function isStale({ time, interval_s }) {
  return now() - Date.parse(time) > (interval_s ? 2000 * interval_s : UNSCHEDULED_MS);
}

/** Return a sensor's status: its `kind`, a key of SIGNS, and its `label`. */
export function statusOf(sensor) {
  const is = (kind, label) => ({ kind, label });
  if (sensor.flags.includes("out_of_service")) return is("off", "Out of service");
  if (sensor.limit) return is("alarm", `${words(sensor.limit)} limit`);
  if (sensor.flags.includes("outlier")) return is("outlier", "Outlier");
  if (!sensor.time) return is("silent", "No readings");
  if (sensor.value === null) return is("stale", "No value");
  if (isStale(sensor)) return is("stale", "Stale");
  if (sensor.flags.includes("out_of_range")) return is("stale", "Out of range");
  return twin.lostSince ? is("silent", "Unknown") : is("normal", "Normal");
}

/** Return the sensors with their `status`, the worst first. */
export function ranked(sensors) {
  const judged = sensors.map((sensor) => ({ ...sensor, status: statusOf(sensor) }));
  return judged.sort((a, b) => ORDER.indexOf(a.status.kind) - ORDER.indexOf(b.status.kind));
}

export const badge = ({ kind, label }) =>
  h(`span.badge.${kind}`, h("i", { "aria-hidden": "true" }, SIGNS[kind]), label);

export const sensorLink = (id) => h("a", { href: link("sensor", { id }) }, id);

export const reading = (sensor) => h("b", quantity(sensor.value, sensor.unit));

export function age(time) {
  const text = time ? duration(now() - Date.parse(time)) : "–";
  return h("time", { datetime: time, title: when(time, true) }, text);
}
