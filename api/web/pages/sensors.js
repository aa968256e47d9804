// Every sensor with its value and its age, the worst first.

import { when } from "../clock.js";
import { h, hint, table } from "../dom.js";
import { live } from "../follow.js";
import { count, quantity, sectionName, words } from "../format.js";
import { choice, field } from "../forms.js";
import { amend, route } from "../route.js";
import { age, badge, ranked, reading, sensorLink } from "../status.js";
import { announce, sensors, twin } from "../twin.js";

const SHOWN = 200;
const STATUSES = {
  "": "All",
  alarm: "Alarm",
  outlier: "Outlier",
  stale: "Stale",
  silent: "No readings",
  off: "Out of service",
  normal: "Normal",
};

export function sensorList(signal) {
  const asked = route();
  const sections = Object.keys(twin.state.sections).map((name) => [name, sectionName(name)]);
  const oninput = ({ target }) => {
    amend({ [target.name]: target.value });
    announce();
  };
  const filters = h(
    "div.row.fields",
    { oninput },
    field("Search", "text", { type: "search", value: asked.text }),
    choice("Section", "section", [["", "All"], ...sections], asked.section),
    choice("Status", "status", STATUSES, asked.status),
  );
  return h("div.stack", h("h1", "Sensors"), h("section.card", filters, live(signal, list)));
}

function list() {
  const { text = "", section, status } = route();
  const found = ranked(sensors()).filter(
    (each) =>
      `${each.id} ${words(each.kind ?? "")}`.toLowerCase().includes(text.toLowerCase()) &&
      [undefined, each.section].includes(section) &&
      [undefined, each.status.kind].includes(status),
  );
  const columns = {
    Sensor: (each) => sensorLink(each.id),
    "#Value": reading,
    "#Age": (each) => age(each.time),
    Status: (each) => badge(each.status),
    Section: (each) => h("span.whole", sectionName(each.section)),
    Kind: (each) => h("span.whole", words(each.kind ?? "")),
    "#Elevation": (each) => quantity(each.position?.[2], "m"),
    "#Measured": (each) => when(each.time),
  };
  const rest = found.length > SHOWN ? `; the first ${SHOWN} are shown` : "";
  return [
    table(found.slice(0, SHOWN), columns, "No sensor matches."),
    hint(count(found.length, "sensor"), rest),
  ];
}
