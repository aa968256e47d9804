// The control room's one page: what needs attention, the loads, and every section.

import { get } from "../api.js";
import { when } from "../clock.js";
import { card, h, hint, table } from "../dom.js";
import { live, loaded } from "../follow.js";
import { count, sectionName, words } from "../format.js";
import { age, badge, ranked, reading, sensorLink } from "../status.js";
import { sensors, twin } from "../twin.js";

const LOADS = [
  "reservoir_level",
  "tailwater_level",
  "air_temperature",
  "water_temperature",
  "rainfall",
];

export function overview(signal) {
  const flagged = loaded(signal, () => twin.changes.outliers, outliers);
  return h(
    "div.stack",
    live(signal, loads, "div.tiles"),
    card("Latest outliers", flagged),
    live(signal, sections, "div.sections"),
  );
}

function loads() {
  return ranked(sensors().filter((each) => LOADS.includes(each.kind))).map((sensor) =>
    h(
      "div.tile",
      h("h2", words(sensor.kind)),
      reading(sensor),
      h("footer", badge(sensor.status), age(sensor.time)),
    ),
  );
}

async function outliers() {
  const rows = (await get("outliers", { limit: 5 })).outliers.reverse();
  return table(rows, {
    Sensor: (row) => sensorLink(row.sensor),
    Measured: (row) => when(row.time),
  });
}

function sections() {
  return [...Map.groupBy(ranked(sensors()), (each) => each.section)].map(([name, members]) =>
    card(
      [sectionName(name), badge(members[0].status)],
      table(members, {
        Sensor: (each) => sensorLink(each.id),
        "#Value": reading,
        "#Age": (each) => age(each.time),
        Status: (each) => badge(each.status),
      }),
      hint(count(members.length, "sensor")),
    ),
  );
}
