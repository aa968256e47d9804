// Sensors side by side: a section's pendulum and uplift, and the crest along the dam.

import { get } from "../api.js";
import { chart } from "../charts/plotly.js";
import { crest, downstream, headOf, pendulum, uplift } from "../charts/profiles.js";
import { DAY, iso } from "../clock.js";
import { card, h, hint } from "../dom.js";
import { calmed, follow } from "../follow.js";
import { sectionName } from "../format.js";
import { choice } from "../forms.js";
import { link, route } from "../route.js";
import { levelNow } from "../scene/dam.js";
import { ranked } from "../status.js";
import { sensors, twin } from "../twin.js";

const plotted = () => [
  ...downstream(sensors()),
  ...sensors().filter((each) => headOf(each) !== null),
];

export function profiles(signal) {
  const groups = [...Map.groupBy(plotted(), (each) => each.section)];
  const richest = groups.toSorted(([, a], [, b]) => b.length - a.length)[0]?.[0];
  const { section = richest } = route();
  const click = ({ points: [{ customdata: id }] }) =>
    id && (location.hash = link("sensor", { id }));
  const charts = [0, 1, 2].map(() => chart(signal, ".tall", { click }));
  follow(
    signal,
    calmed(() => plotted().map((each) => each.time)),
    () => draw(charts, section),
  );
  const onchange = ({ target }) => (location.hash = link("profiles", { section: target.value }));
  const names = groups.map(([name]) => [name, sectionName(name)]);
  const titles = ["Pendulum over height", "Uplift along the base", "Crest movement by section"];
  return h(
    "div.stack",
    h(
      "div.row.inline",
      h("h1", "Profiles"),
      section && choice("Section", "section", names, section, { onchange }),
    ),
    h(
      "div.columns",
      titles.map((title, index) => card(title, charts[index].element)),
    ),
    hint(
      "An open diamond is a reading that is stale, an outlier or in alarm. Click a point for its sensor.",
    ),
  );
}

async function draw(charts, section) {
  const all = ranked(sensors());
  const own = all.filter((each) => each.section === section);
  const earlier = yearBefore(downstream(all));
  await charts[0].draw(async () => pendulum(own, await earlier));
  await charts[2].draw(async () => crest(all, await earlier));
  await charts[1].draw(async () => uplift(own, await designLine(section)));
}

/** Return the sensors' readings of a year before the latest, by id. Older ones do not count. */
async function yearBefore(sensors) {
  const then = Math.max(...sensors.map((each) => Date.parse(each.time) || -Infinity)) - 365 * DAY;
  if (!isFinite(then)) return {};
  const { sections } = await get("state", { at: iso(then) });
  const readings = Object.values(sections).flatMap((part) => Object.entries(part.sensors));
  return Object.fromEntries(readings.filter(([, { time }]) => then - Date.parse(time) < 31 * DAY));
}

async function designLine(section) {
  if (!twin.state.model || levelNow() === null) return [];
  return (await get("surface", { field: "uplift", geometry: false })).fields.uplift.lines[section];
}
