// The engineer's page: run studies, watch them, and see the models that are in service.

import { get, post } from "../api.js";
import { when } from "../clock.js";
import { button, card, h, hint, table, warnings } from "../dom.js";
import { loaded } from "../follow.js";
import { number, quantity, words } from "../format.js";
import { ask, choice, field, reason } from "../forms.js";
import { jobList, start } from "../jobs.js";
import { link } from "../route.js";
import { badge, sensorLink } from "../status.js";
import { mayChange, twin } from "../twin.js";
import { interval, materialCards } from "./materials.js";

const MODELS = [
  "auto",
  "hst",
  "htt",
  "delayed",
  "hybrid",
  "fe",
  "lstm",
  "lstm-fe",
  "bp",
  "svm",
  "gp",
  "trees",
];
const date = (label, name, required) => field(label, name, { type: "date", required });
const whole = (label, name, value) => field(label, name, { type: "number", min: 1, value });
const sensorChoice = (name) =>
  choice("Sensor", name, [
    ["", "Every response"],
    ...[...twin.register.keys()].map((id) => [id, id]),
  ]);

/** Each study's label, its fields, whether it needs a geometry, and how its answer is shown. */
const STUDIES = {
  fit: {
    label: "Fit behaviour models",
    fields: () => [
      sensorChoice("sensors"),
      choice(
        "Model",
        "model",
        MODELS.map((name) => [name, name]),
      ),
      date("Learn up to (optional)", "until"),
    ],
    report: ({ fitted, skipped, warnings: said }) => [
      fitTable(fitted),
      warnings([...said, ...skipped.map((row) => `${row.sensor}: ${row.reason}`)]),
    ],
  },
  evaluate: {
    label: "Compare models",
    fields: () => [
      sensorChoice("sensor"),
      choice("Models", "models", {
        "hst htt delayed": "The regressions",
        "": "Every kind, which is slow",
      }),
      date("Learn before, and test after", "split", true),
    ],
    report: comparison,
  },
  invert: {
    label: "Identify the moduli",
    isMechanical: true,
    fields: () => [date("From (optional)", "from"), date("To (optional)", "to")],
    report: inversion,
  },
  sensitivity: {
    label: "Study sensitivity",
    isMechanical: true,
    fields: () => [
      whole("Samples", "samples", 200),
      whole("Modes", "modes", 6),
      field("Coefficient of variation", "cov", { value: 0.1 }),
      field("Correlation length in m (optional)", "correlation_length"),
    ],
    report: sensitivity,
  },
};

export function models(signal) {
  const offered = Object.entries(STUDIES).filter(
    ([, study]) => twin.state.model || !study.isMechanical,
  );
  const reports = Object.fromEntries(offered.map(([name, study]) => [name, study.report]));
  return h(
    "div.stack",
    h("div.row", h("h1", "Models"), mayChange("engineer") && offered.map(starter)),
    h(
      "div.pair",
      twin.state.model && materialCards(signal),
      card("Studies", jobList(signal, reports)),
      card(
        "Behaviour models in service",
        loaded(signal, () => null, inService),
      ),
    ),
  );
}

function starter([operation, { label, fields }]) {
  const send = ({ sensor, sensors, models, ...values }) => {
    const lists = {
      sensor: sensor && [sensor],
      sensors: sensors && [sensors],
      model: models?.split(" "),
    };
    return start(operation, { ...lists, ...values });
  };
  return button(label, () => ask(label, fields(), "Start", send));
}

const fitTable = (rows, more) =>
  table(
    rows,
    {
      Sensor: (row) => sensorLink(row.sensor),
      Model: (row) => [
        `${row.model}, version ${row.version} `,
        row.outdated && badge({ kind: "stale", label: "Outdated" }),
      ],
      "#Error (RMS)": (row) => quantity(row.rmse, row.unit),
      "#Learnt up to": (row) => h("time", when(row.to)),
      ...more,
    },
    "No sensor has a model.",
  );

async function inService() {
  const rollBack = ({ sensor }) =>
    button(
      "Roll back",
      () =>
        ask(`Roll back the model of ${sensor}`, reason(), "Roll back", (values) =>
          post("models.rollback", { sensor, ...values }),
        ),
      ".link",
    );
  return h(
    "div.long",
    fitTable((await get("models")).models, { "#": mayChange("engineer") && rollBack }),
  );
}

function comparison({ split, from_loads, one_reading_ahead, skipped }) {
  const rows = from_loads.map((row, index) => ({ ...row, ahead: one_reading_ahead[index].rmse }));
  rows.sort(
    (a, b) => a.sensor.localeCompare(b.sensor) || (a.rmse ?? Infinity) - (b.rmse ?? Infinity),
  );
  const error = (key) => (row) => quantity(row[key], twin.register.get(row.sensor)?.unit);
  const columns = {
    Sensor: (row) => row.sensor,
    Model: (row) => row.model,
    "#From the loads": error("rmse"),
    "#One reading ahead": error("ahead"),
    "#In the 95% band": (row) => (row.in_band === null ? "–" : `${Math.round(100 * row.in_band)}%`),
  };
  return [
    hint(`Root-mean-square errors on the readings after ${when(split)}, the best first.`),
    table(rows, columns),
    warnings(skipped.map((row) => `${row.sensor}, ${row.models.join(", ")}: ${row.reason}`)),
  ];
}

function inversion({ outcome, reason, zones, notes }) {
  const columns = {
    Zone: ([name]) => name,
    "#GPa": ([, row]) => h("b.computed", number(row.modulus_gpa)),
    "#95% interval": ([, row]) => interval(row),
    Doubt: ([, row]) => row.doubt,
  };
  return [
    h("p", h("b", `${words(outcome)}. `), reason),
    table(Object.entries(zones), columns),
    notes.map((note) => hint(note)),
  ];
}

function sensitivity({ frequency }) {
  const columns = {
    Response: (row) => words(row.name),
    "#Mean": (row) => quantity(row.mean, row.unit),
    "#Deviation": (row) => quantity(row.std, row.unit),
    Surrogate: (row) => row.quality,
  };
  return [
    table(frequency, columns),
    h(
      "p",
      h("a.button", { href: link("overview", { field: "sobol" }) }, "Show the map on the dam"),
    ),
  ];
}
