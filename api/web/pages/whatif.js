// What-if: sliders that update the model, the sensors and the safety margins as they move.

import { post } from "../api.js";
import { button, card, fill, h, hint, problem, warnings } from "../dom.js";
import { follow } from "../follow.js";
import { quantity } from "../format.js";
import { ask, choice, field } from "../forms.js";
import { amend, link, moment, route } from "../route.js";
import { levelNow } from "../scene/dam.js";
import { Scene } from "../scene/scene.js";
import { shapeOfDam } from "../scene/shape.js";
import { mayChange, twin } from "../twin.js";
import { basis, margins, readings } from "./outcome.js";

const MODULUS = "modulus.";
const COLOURS = {
  displacement: "Displacement",
  tension: "Stress, tension",
  compression: "Stress, compression",
};

export function whatif(signal) {
  const page = h("div.stack", hint("Loading the model…"));
  shapeOfDam()
    .then((shape) => workbench(signal, shape), problem)
    .then((content) => page.replaceChildren(content));
  return page;
}

/** Return the sliders by the request's field: label, unit, lowest, highest, step and start. */
function slidersOf({ foot, crest, drains }) {
  const [top, level] = [crest + (crest - foot) / 10, levelNow() ?? crest];
  const zones = Object.entries(twin.state.sections.dam?.materials ?? {}).map(
    ([zone, { modulus_gpa }]) => [
      MODULUS + zone,
      [
        `Modulus of ${zone}`,
        "GPa",
        Math.ceil(modulus_gpa / 4),
        Math.ceil(1.5 * modulus_gpa),
        0.1,
        modulus_gpa,
      ],
    ],
  );
  return {
    level: [
      "Reservoir level",
      "m",
      Math.floor(Math.min(foot, level)),
      Math.ceil(Math.max(top, level)),
      0.1,
      level,
    ],
    ...(drains && { drains_blocked: ["Drains blocked", "share", 0, 1, 0.05, 0] }),
    warming: ["Warming of the concrete", "K", -20, 20, 0.5, 0],
    horizontal_g: ["Earthquake, downstream", "g", 0, 0.6, 0.01, 0],
    ice_kn_per_m: ["Ice", "kN/m", 0, 500, 10, 0],
    ...Object.fromEntries(zones),
  };
}

/** Return the request. Only what was moved is in it, so the rest stays as the twin has it. */
function requestOf(values, sliders) {
  const request = { ...moment(), modulus: {} };
  if (levelNow() === null) request.level = sliders.level.at(-1);
  for (const name of Object.keys(sliders).filter((each) => each in values)) {
    if (name.startsWith(MODULUS))
      request.modulus[name.slice(MODULUS.length)] = Number(values[name]);
    else request[name] = Number(values[name]);
  }
  return request;
}

/** Return a slider with its number beside it. `show` sets both. */
function slider([name, [label, unit, min, max, step, start]], values, moved) {
  const range = h("input", { type: "range", min, max, step, "aria-label": label });
  const typed = h("input", { type: "number", step: "any", "aria-label": `${label}, ${unit}` });
  const show = (value) => (range.value = typed.value = Number(Number(value).toFixed(2)));
  show(values[name] ?? start);
  range.oninput = () => moved(name, (typed.value = range.value));
  typed.onchange = () => moved(name, (range.value = typed.value ||= range.value));
  return { name, show, element: h("div.slider", h("span", label), typed, h("small", unit), range) };
}

/** Keep the sliders that nobody has moved at what the twin had when it answered. */
function align(controls, values, { level, model }) {
  for (const { name, show, element } of controls) {
    const given = name === "level" ? level : model.moduli_gpa[name.replace(MODULUS, "")];
    if (given !== undefined && !(name in values) && !element.matches(":focus-within")) show(given);
  }
}

function workbench(signal, shape) {
  const [scene, sliders] = [new Scene(signal), slidersOf(shape)];
  const { page, at, known, ...values } = route();
  const names = ["message", "margins", "sensors", "notes"];
  const parts = Object.fromEntries(names.map((name) => [name, h("div.stack")]));
  const moved = (name, value) => {
    values[name] = value;
    solve();
  };
  const controls = Object.entries(sliders).map((each) => slider(each, values, moved));
  const onchange = ({ target }) => moved("field", target.value);
  const picker = h("div.inline", choice("Colour by", "field", COLOURS, values.field, { onchange }));
  const knobs = [
    ...controls.map((each) => each.element),
    actions(() => requestOf(values, sliders)),
  ];
  const bench = h(
    "div.workbench",
    { onchange: () => amend(values) },
    card("What if…", knobs),
    card(["The model", picker], scene.element, parts.message),
    card("Safety margins", parts.margins),
    card("What the sensors would read", parts.sensors),
    card("What this rests on", parts.notes),
  );
  async function load() {
    bench.ariaBusy = true;
    const found = await answer(scene, shape, parts, values, sliders);
    if (found) align(controls, values, found);
    bench.ariaBusy = false;
  }
  const solve = follow(signal, () => twin.state.model, load);
  return bench;
}

function actions(request) {
  const send = ({ name }) => post("whatif.save", { ...request(), name });
  const save = () =>
    ask("Save the scenario in the log", field("Name", "name", { required: true }), "Save", send);
  const reset = h("a.button", { href: link("whatif") }, "Reset");
  return h(
    "div.row",
    reset,
    mayChange("engineer") && button("Save", save),
    hint("The twin is not changed."),
  );
}

async function answer(scene, shape, parts, values, sliders) {
  const name = values.field in COLOURS ? values.field : "displacement";
  try {
    const found = await post("whatif", { ...requestOf(values, sliders), field: [name] });
    const title = `${COLOURS[name].toLowerCase()} at a level of ${quantity(found.level, "m")}`;
    scene.show(shape, { field: found.fields[name], title, moves: true });
    scene.flood(found.level);
    fill(parts.message, warnings(found.warnings));
    fill(parts.margins, margins(found));
    fill(parts.sensors, readings(found));
    fill(parts.notes, basis(found));
    return found;
  } catch (error) {
    scene.show(shape); // the figures of an earlier scenario must not stand beside these sliders
    Object.values(parts).forEach((part) => fill(part));
    fill(parts.message, problem(error));
  }
}
