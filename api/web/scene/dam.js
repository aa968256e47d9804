// The dam as it stands, with its reservoir and its sensors, coloured by what the address names.

import { card, fill, h, hint, problem, warnings } from "../dom.js";
import { calmed, follow, live } from "../follow.js";
import { checkbox, choice } from "../forms.js";
import { amend, route } from "../route.js";
import { ranked, sectionStatus, SIGNS } from "../status.js";
import { announce, loadSensor, sensorOf, sensors, twin, watch } from "../twin.js";
import { FIELDS } from "./fields.js";
import { Scene } from "./scene.js";
import { shapeOfDam } from "./shape.js";

const MODES = [1, 2, 3, 4, 5, 6].map((mode) => [String(mode), mode]);
const KEY = { normal: "normal", alarm: "alarm", outlier: "outlier", stale: "stale" };
const METRES = { m: 1, "": 1, cm: 0.01, mm: 0.001, ft: 0.3048 };

/** Return the last reservoir level in m, or null. */
export function levelNow() {
  const { value, unit } = sensorOf(loadSensor("reservoir_level")?.id) ?? {};
  return value !== null && unit in METRES ? value * METRES[unit] : null;
}

const chosen = () => (twin.state.model ? (FIELDS[route().field] ?? FIELDS[""]) : FIELDS.ifc);

export function damCard(signal) {
  const [scene, message] = [new Scene(signal), h("div.stack", hint("Loading the model…"))];
  const refresh = () => {
    const all = ranked(sensors());
    const judge = (name) =>
      twin.state.sections[name] &&
      sectionStatus(
        name,
        all.filter((each) => each.section === name),
      );
    scene.flood(route().field === "mode" ? null : levelNow());
    scene.mark(all, judge);
  };
  const level = calmed(levelNow);
  const key = () => {
    const { field, mode, deformed } = route();
    return [field, mode, deformed, twin.state.model, chosen().followsLevel && level()];
  };
  follow(signal, key, async () => {
    fill(message, await colour(scene).catch(problem));
    refresh();
  });
  watch(signal, refresh);
  const signs = Object.entries(KEY).map(([kind, text]) =>
    h("span", h(`i.marker.${kind}`, SIGNS[kind]), text),
  );
  const measured = h("p.hint.row.key", "Measured:", signs);
  return card(
    ["The dam", twin.state.model && live(signal, controls, "div.row.inline")],
    message,
    scene.element,
    measured,
  );
}

/** Colour the scene, and return what to say above it. A field that fails leaves the dam plain. */
async function colour(scene) {
  const asked = route();
  const found = await chosen()
    .load(asked)
    .catch((error) => ({ error }));
  if (found.error && !twin.state.model) throw found.error;
  const shape = found.shape ?? (await shapeOfDam());
  const swings = asked.field === "mode";
  scene.show(shape, { ...found, swings: swings && !found.error, moves: swings || asked.deformed });
  return found.error ? problem(found.error) : warnings(found.warnings);
}

function controls() {
  const { field = "", mode, deformed } = route();
  const onchange = ({ target }) => {
    amend({ [target.name]: target.type === "checkbox" && !target.checked ? null : target.value });
    announce();
  };
  const labels = Object.entries(FIELDS).map(([name, { label }]) => [name, label]);
  return [
    choice("Colour by", "field", labels, field, { onchange }),
    field === "mode" && choice("Mode", "mode", MODES, mode, { onchange }),
    field === "displacement" &&
      checkbox("Deformed shape", "deformed", { checked: Boolean(deformed), onchange }),
  ];
}
