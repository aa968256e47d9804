// Figures across sensors: up a pendulum, along the crest, and under the base.

import { when } from "../clock.js";
import { quantity, unitOf } from "../format.js";
import { axis, colour, plain } from "./plotly.js";
import { computedLine } from "./traces.js";

const HEAD_M = { Pa: 1 / 9806.65, kPa: 1 / 9.80665, MPa: 1000 / 9.80665, bar: 100 / 9.80665 };
const fixed = (title, options) => axis(title, { fixedrange: true, ...options });

/** Return the displacement sensors that look downstream, in the unit of the first. */
export function downstream(sensors) {
  const looks = ({ direction }) =>
    !direction || Math.abs(direction[0]) > Math.hypot(direction[1], direction[2]);
  const found = sensors.filter(
    (each) => each.kind === "displacement" && each.position && looks(each),
  );
  return found.filter((each) => each.unit === found[0].unit);
}

/** Return a sensor's water head as an elevation in m, if it has one. */
export function headOf({ kind, unit, value, position }) {
  if (value === null || !position) return null;
  if (kind === "piezometric_level" && unit === "m") return value;
  return kind === "pressure" && unit in HEAD_M ? position[2] + value * HEAD_M[unit] : null;
}

/** Return a trace of sensors. One that is not normal has an open marker, and says why. */
function points(sensors, x, y, style) {
  const say = (each) =>
    plain(
      `${each.id}: ${quantity(each.value, each.unit)} · ${when(each.time)} · ${each.status.label}`,
    );
  const symbol = sensors.map((each) => (each.status.kind === "normal" ? "circle" : "diamond-open"));
  return {
    x: sensors.map(x),
    y: sensors.map(y),
    customdata: sensors.map((each) => each.id),
    hovertext: sensors.map(say),
    hoverinfo: "text",
    mode: "lines+markers",
    marker: { size: 9, symbol },
    line: { color: colour("ink"), width: 1.5 },
    ...style,
  };
}

/** Return the trace of the sensors now, and beneath it their `earlier` values by id. */
function nowAndThen(sensors, earlier, make) {
  const then = sensors.map((each) => ({
    ...each,
    value: null,
    time: null,
    ...earlier[each.id],
    status: { kind: "normal", label: "a year earlier" },
  }));
  return [
    make(then, { name: "A year earlier", line: { color: "#a5b1bc", width: 1.5 } }),
    make(sensors, { name: "Latest" }),
  ];
}

export function pendulum(sensors, earlier) {
  const rising = downstream(sensors).sort((a, b) => a.position[2] - b.position[2]);
  if (!rising.length) return "This section has no downstream displacement sensor with a position.";
  const trace = (each, style) =>
    points(
      each,
      (one) => one.value,
      (one) => one.position[2],
      style,
    );
  const title = `Reading, each from its own zero (${unitOf(rising[0].unit)})`;
  return {
    data: nowAndThen(rising, earlier, trace),
    layout: { xaxis: fixed(title), yaxis: fixed("Elevation (m)") },
  };
}

export function crest(sensors, earlier) {
  const falling = downstream(sensors).sort((a, b) => b.position[2] - a.position[2]);
  const tops = [...Map.groupBy(falling, (each) => each.section).values()].map(([top]) => top);
  if (!tops.length) return "No downstream displacement sensor has a position.";
  tops.sort((a, b) => a.position[1] - b.position[1]);
  const trace = (each, style) =>
    points(
      each,
      (one) => one.position[1],
      (one) => one.value,
      style,
    );
  const ticks = {
    tickvals: tops.map((top) => top.position[1]),
    ticktext: tops.map((top) => plain(top.section)),
  };
  const layout = {
    xaxis: fixed("The highest sensor of each section", ticks),
    yaxis: fixed(`Reading (${unitOf(tops[0].unit)})`),
  };
  return { data: nowAndThen(tops, earlier, trace), layout };
}

/** `design` is the line as pairs of x and head, if the section has one. */
export function uplift(sensors, design = []) {
  const gauges = sensors
    .filter((each) => headOf(each) !== null)
    .sort((a, b) => a.position[0] - b.position[0]);
  if (!gauges.length) return "This section has no piezometer with a position and a reading.";
  const line = {
    name: "Design line (computed)",
    mode: "lines",
    line: computedLine(),
    hoverinfo: "y",
  };
  return {
    data: [
      { x: design.map(([x]) => x), y: design.map(([, head]) => head), ...line },
      points(gauges, (each) => each.position[0], headOf, { name: "Measured" }),
    ],
    layout: {
      xaxis: fixed("Distance downstream (m)"),
      yaxis: fixed("Head, as an elevation (m)"),
      showlegend: true,
    },
  };
}
