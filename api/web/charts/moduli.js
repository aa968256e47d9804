// The moduli through the model's versions.

import { when } from "../clock.js";
import { quantity } from "../format.js";
import { axis, colour, plain } from "./plotly.js";

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];

/** Return each zone's modulus by version, with its 95% interval, on a strip of its own. */
export function modulusHistory({ history }) {
  const zones = [...Map.groupBy(history, (row) => row.zone)];
  const axisOf = (index) => (index ? index + 1 : "");
  const say = (row) =>
    plain(`${quantity(row.modulus_gpa, "GPa")} · version ${row.version} · ${when(row.recorded)}`);
  const data = zones.map(([zone, rows], index) => {
    const reach = (end) => rows.map((row) => row[end] && Math.abs(row[end] - row.modulus_gpa));
    return {
      name: plain(zone),
      x: rows.map((row) => row.version),
      y: rows.map((row) => row.modulus_gpa),
      error_y: { array: reach("high_gpa"), arrayminus: reach("low_gpa"), thickness: 1.5 },
      hovertext: rows.map(say),
      hoverinfo: "text",
      mode: "lines+markers",
      line: { color: colour("computed"), dash: "dash", width: 1 },
      marker: { size: 8, symbol: SYMBOLS[index % SYMBOLS.length] },
      yaxis: `y${axisOf(index)}`,
    };
  });
  const dtick = Math.ceil(history.length / zones.length / 12);
  const layout = {
    showlegend: false,
    xaxis: axis("Model version", {
      dtick,
      range: [history[0].version - 0.5, history.at(-1).version + 0.5],
      anchor: data.at(-1).yaxis,
      fixedrange: true,
    }),
  };
  zones.forEach(([zone], index) => {
    const domain = [1 - (index + 0.9) / zones.length, 1 - index / zones.length];
    layout[`yaxis${axisOf(index)}`] = axis(`${zone} (GPa)`, { domain, fixedrange: true });
  });
  return { data, layout, leastRem: 8 * zones.length + 3 };
}
