// One reading: where it comes from, and what an engineer can decide about it.

import { get, post } from "./api.js";
import { when } from "./clock.js";
import { button, facts, h, problem, table } from "./dom.js";
import { inline, quantity, words } from "./format.js";
import { ask, dialog, numberField, reason, typedNumber } from "./forms.js";
import { mayChange } from "./twin.js";

/** Open a dialog on the reading of a sensor at a time. */
export async function showPoint(sensor, time) {
  const content = await get("trace", { sensor, time }).then(
    (trace) => [source(trace), mayChange("engineer") && !trace.formula && decisions(trace)],
    problem,
  );
  dialog(`${sensor} at ${when(time, true)}`, content);
}

function source(trace) {
  const arrival = trace.events.find((event) => event.source) ?? {};
  const about = facts({
    Value: h("b", trace.value === null ? "None" : quantity(trace.value, trace.unit)),
    "Raw value": trace.raw,
    Flags: trace.flags.map(words).join(", "),
    Source: arrival.file ? `${arrival.file}, row ${arrival.row}` : arrival.source,
    Formula: trace.formula,
    Instrument: trace.instrument && inline(trace.instrument),
    Calibration: trace.calibration && inline(trace.calibration),
    Inputs: trace.inputs
      .map((each) => `${each.sensor} = ${quantity(each.value, each.unit)}`)
      .join("; "),
  });
  const events = table(trace.events, {
    "#Event": (event) => event.position,
    What: (event) => [words(event.kind), event.reason && h("p.hint", event.reason)],
    Recorded: (event) => when(event.recorded, true),
    By: (event) => event.actor,
  });
  return [about, trace.events.length > 0 && events];
}

function decisions({ sensor, time, raw, flags }) {
  const decide = (label, operation, fields, more) =>
    button(label, () =>
      ask(`${label}: ${sensor} at ${when(time)}`, [fields, reason()], label, (values) =>
        post(operation, {
          sensor,
          time,
          manual: flags.includes("manual"),
          reason: values.reason,
          ...more?.(values),
        }),
      ),
    );
  const right = numberField(`The right raw value, in place of ${raw ?? "none"}`, "value", {
    required: true,
  });
  return h(
    "div.row",
    decide("Correct", "correct", right, ({ value }) => ({ value: typedNumber(value) })),
    !flags.includes("rejected") && decide("Reject", "correct", null, () => ({ reject: true })),
    flags.includes("outlier") && decide("Dismiss the flag", "outliers.dismiss"),
    flags.includes("conflict") && decide("Keep this value", "conflicts.settle"),
  );
}
