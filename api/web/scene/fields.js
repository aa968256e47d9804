// The fields that the dam can be coloured by. Each loads the `field`, and says what it is.

import { get } from "../api.js";
import { when } from "../clock.js";
import { quantity } from "../format.js";
import { shapeOfBim } from "./shape.js";

async function solved(name, title, request = {}) {
  const answer = await get("surface", { field: name, geometry: false, ...request });
  const field = answer.fields[name];
  return { field, title: title(field, answer), warnings: answer.warnings };
}

const underWater = (name, title) => () =>
  solved(name, (_, { level }) => `${title}, level ${quantity(level, "m")}, without temperature`);

async function inverted(column, factor, unit, title) {
  const values = (await get("materials.field"))[column].map((value) => value && factor * value);
  return { field: { per: "element", unit, values }, title };
}

async function sobol() {
  const { elements, same_mesh, outdated, study } = await get("sensitivity.maps");
  if (!same_mesh || !elements)
    throw new Error("The latest study has no map for this mesh. Run another.");
  const field = {
    per: "element",
    unit: "%",
    values: elements.map((share) => share && 100 * share),
  };
  const warnings = outdated ? ["The study was made with an earlier version of the model."] : [];
  return { field, title: `first-order Sobol index of each element, study ${study}`, warnings };
}

/** `followsLevel` marks those that are loaded again when the reservoir moves. */
export const FIELDS = {
  "": { label: "Nothing computed", load: async () => ({}) },
  displacement: {
    label: "Displacement",
    followsLevel: true,
    load: underWater("displacement", "displacement"),
  },
  tension: {
    label: "Stress, tension",
    followsLevel: true,
    load: underWater("tension", "largest principal stress"),
  },
  compression: {
    label: "Stress, compression",
    followsLevel: true,
    load: underWater("compression", "smallest principal stress"),
  },
  temperature: {
    label: "Temperature",
    load: () => solved("temperature", ({ time }) => `temperature at ${when(time)}`),
  },
  modulus: {
    label: "Modulus",
    load: () => solved("modulus", (_, { model }) => `modulus, model version ${model.version}`),
  },
  uncertainty: {
    label: "Modulus, uncertainty",
    load: () => inverted("deviation", 100, "%", "standard deviation of the modulus"),
  },
  sensitivity: {
    label: "Sensitivity of the readings",
    load: () => inverted("sensitivity", 1, "", "how much the readings depend on each element"),
  },
  sobol: { label: "Sensitivity study", load: sobol },
  ifc: { label: "The IFC model", load: async () => ({ shape: await shapeOfBim() }) },
  mode: {
    label: "Natural mode",
    load: ({ mode = 1 }) =>
      solved("mode", (field) => `mode ${field.mode}, dry, ${quantity(field.frequency_hz, "Hz")}`, {
        mode,
      }),
  },
};
