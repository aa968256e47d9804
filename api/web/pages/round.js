// The round of the galleries, on a phone: one small form for each instrument.

import { get, post, serverTime } from "../api.js";
import { iso, when } from "../clock.js";
import { card, facts, fill, h, hint, problem } from "../dom.js";
import { number, sectionName, unitOf } from "../format.js";
import { checkbox, choice, field, form, numberField, typedNumber } from "../forms.js";
import { photoField, photosOf } from "../notes.js";
import { link, route } from "../route.js";
import { age, badge } from "../status.js";
import { sensors } from "../twin.js";

const BASIS = { model: "from the model", history: "from a year of readings" };

export function round() {
  const names = [...new Set(sensors().map((each) => each.section))];
  const { section = names[0] } = route();
  const onchange = ({ target }) => (location.hash = link("round", { section: target.value }));
  const sections = names.map((name) => [name, sectionName(name)]);
  const lines = h("div.stack", hint(section ? "Loading…" : "There are no sensors."));
  if (section) {
    const sheet = get("round", { section }).then((found) => found.sensors.map(line), problem);
    sheet.then((content) => fill(lines, content));
  }
  return h(
    "div.stack.narrow",
    h("h1", "Round"),
    choice("Section", "section", sections, section, { onchange }),
    lines,
  );
}

function line(gauge) {
  const unit = gauge.unit === null ? "raw" : unitOf(gauge.unit);
  const known = facts({
    Last: gauge.time ? [h("b", `${gauge.last} ${unit}`), " · ", age(gauge.time), " ago"] : "None",
    Expected: gauge.basis && [
      h("span.computed", `${number(gauge.low)} to ${number(gauge.high)} ${unit}`),
      " ",
      h("small", BASIS[gauge.basis]),
    ],
  });
  const fields = [
    numberField(unit ? `Reading (${unit})` : "Reading", "value", {
      inputmode: gauge.low > 0 ? "decimal" : "text",
    }),
    checkbox("Could not read", "unreadable"),
    h(
      "details",
      h("summary", "Remark or photo"),
      h("div.stack", field("Remark", "text"), photoField()),
    ),
  ];
  const visit = { doubted: null, time: null };
  const entry = form(fields, h("button.primary", "Save"), async (typed, element) => {
    const value = checked(gauge, typed, visit);
    await save(gauge, value, typed, visit);
    const what = value === null ? "as unreadable" : `${value} ${unit}`;
    element.replaceWith(
      h("p", badge({ kind: "normal", label: `Saved ${what}` }), " ", when(visit.time)),
    );
  });
  return card(gauge.sensor, known, entry);
}

/** Return the typed value. One outside the expected range has to be given twice. */
function checked({ low, high, basis }, typed, visit) {
  const value = typedNumber(typed.value);
  if ((value === null) !== Boolean(typed.unreadable))
    throw new Error('Give either a reading or "Could not read".');
  if (basis && value !== null && (value < low || value > high) && value !== visit.doubted) {
    visit.doubted = value;
    throw new Error(
      `${value} is outside the expected range. Read it again. If it is right, save once more.`,
    );
  }
  return value;
}

/** A retry keeps its time, so that a reading whose answer was lost is not stored twice. */
async function save({ sensor }, value, { text, photo }, visit) {
  if (visit.value !== value)
    Object.assign(visit, { value, time: iso(Math.floor(serverTime() / 1000) * 1000) });
  const { time } = visit;
  const answer = await post("record", { sensor, time, value, unreadable: value === null });
  if (answer.held || answer.conflicts)
    throw new Error("The reading was kept aside for review. Tell the engineer.");
  const photos = await photosOf(photo);
  if (text || photos.length)
    await post("notes.add", {
      text: text ?? "Photo from a round",
      sensors: [sensor],
      time,
      photos,
    });
}
