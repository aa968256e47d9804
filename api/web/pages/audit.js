// The auditor's page: the chain, the difference between two views, and the log itself.

import { address, get, getNow, serverTime } from "../api.js";
import { instantOf, iso, when, zoneName } from "../clock.js";
import { button, card, facts, fill, h, hint, problem, table } from "../dom.js";
import { loaded } from "../follow.js";
import { count, inline, quantity, sectionName, words } from "../format.js";
import { choice, dialog, field, form } from "../forms.js";
import { link, route } from "../route.js";
import { badge, sensorLink } from "../status.js";
import { twin } from "../twin.js";

const PAGE = 30;
const SHOWN_DIFFERENCES = 200;

export function audit(signal) {
  const archive = h(
    "a.button",
    { href: address("archive"), download: "log.zip" },
    "Download the log",
  );
  return h(
    "div.stack",
    h("h1", "Audit"),
    h(
      "div.pair",
      card(["Hash chain", archive], chain()),
      card("What has changed since", comparison(signal)),
    ),
    card(
      "Events",
      search(),
      loaded(signal, () => null, events),
    ),
  );
}

/** Checking reads the whole log, so its verdict is kept until someone asks again. */
let verdict = null;

function chain() {
  const result = h("div.stack");
  async function check(again) {
    fill(result, hint("Checking every event and blob…"));
    if (again || !verdict)
      verdict = getNow("verify").then((found) => ({ ...found, time: serverTime() }));
    const redo = h(
      "p",
      button("Check again", () => check(true)),
    );
    fill(result, await verdict.then(chainStatus, problem), redo);
  }
  check(false);
  return result;
}

function chainStatus({ ok, events, hash, time, first_bad_position, problem }) {
  return [
    facts({
      Status: badge(ok ? { kind: "normal", label: "Intact" } : { kind: "alarm", label: "Broken" }),
      Checked: `${count(events, "event")}, at ${when(time, true)}`,
      "Last hash": h("code", hash),
      "First fault": first_bad_position,
      Problem: problem,
    }),
    hint(
      "A cut tail or a recomputed chain shows only against a signed checkpoint that is kept elsewhere.",
    ),
  ];
}

function comparison(signal) {
  const fields = [
    field(`What the screen showed at (${zoneName()})`, "time", {
      type: "datetime-local",
      step: 1,
      required: true,
    }),
  ];
  const compare = form(
    fields,
    h("button", "Compare with today's view of that time"),
    ({ time }) => {
      const at = iso(instantOf(time));
      location.hash = link("audit", { at, known: at });
    },
  );
  return route().known
    ? h(
        "div.long",
        loaded(signal, () => null, differences),
      )
    : compare;
}

async function differences() {
  const { positions, differences } = await get("diff", { versus: route().versus });
  const versus = field("Compare with event", "versus", {
    type: "number",
    min: 1,
    value: route().versus,
    placeholder: "the latest",
  });
  const compare = form(h("div.row", versus), h("button", "Compare"), ({ versus }) => {
    location.hash = link("audit", { versus });
  });
  const causes = (row) =>
    row.events.slice(-3).map((event) => h("p", eventLink(event), ` by ${event.actor}`));
  return [
    hint(`Between events ${positions.join(" and ")}: ${count(differences.length, "difference")}.`),
    differences.length > 0 &&
      table(differences.slice(0, SHOWN_DIFFERENCES), {
        What: (row) =>
          row.sensor ? sensorLink(row.sensor) : `${row.material}, ${sectionName(row.section)}`,
        Before: (row) => side(row.before, row.after),
        After: (row) => side(row.after, row.before),
        Because: causes,
      }),
    compare,
  ];
}

/** Return what one view shows, with whatever else sets it apart from the other. */
function side(shown, other) {
  if (!shown) return "–";
  const { value, unit, time, modulus_gpa, ...rest } = shown;
  const differs = ([key, each]) => inline(each) !== inline(other?.[key]);
  return [
    h("b", modulus_gpa ? quantity(modulus_gpa, "GPa") : quantity(value, unit)),
    h("p", h("time", time && when(time))),
    hint(inline(Object.fromEntries(Object.entries(rest).filter(differs)))),
  ];
}

function search() {
  const asked = route();
  const sections = Object.keys(twin.state.sections).map((name) => [name, sectionName(name)]);
  const fields = h(
    "div.row.fields",
    field("Search", "text", { type: "search", value: asked.text }),
    field("Kind", "kind", { value: asked.kind, placeholder: "such as alarm" }),
    field("Sensor", "sensor", { value: asked.sensor }),
    field("Person", "actor", { value: asked.actor }),
    choice("Section", "section", [["", "All"], ...sections], asked.section),
    h("button.primary", "Search"),
  );
  return form(fields, null, (values) => (location.hash = link("audit", values)));
}

async function events() {
  const { page, versus, ...filters } = route();
  const { events, more } = await get("events", { ...filters, newest: true, limit: PAGE });
  const older = link(page, { ...filters, versus, before: events.at(-1)?.position });
  const columns = {
    "#No.": (event) => event.position,
    Recorded: (event) => h("time", when(event.recorded, true)),
    Event: eventLink,
    Section: (event) => sectionName(event.section),
    By: (event) => event.actor,
    Details: (event) => h("p.clipped", inline(event.details).slice(0, 300)),
  };
  return [
    table(events, columns, "No event matches."),
    more && h("p", h("a.button", { href: older }, "Older events")),
  ];
}

const eventLink = (event) => button(words(event.kind), () => showEvent(event), ".link");

function showEvent({ position, kind, recorded, actor, hash, details }) {
  const then = link("overview", { at: recorded, known: position });
  dialog(
    `Event ${position}: ${kind}`,
    facts({ Recorded: when(recorded, true), By: actor, Hash: h("code", hash) }),
    h("pre", JSON.stringify(details, null, 2)),
    h("p", h("a.button", { href: then }, "Show the screen just after it")),
  );
}
