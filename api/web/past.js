// The bar that turns the whole viewer into the past: two times, each with a slider, and playback.

import { getNow, serverTime } from "./api.js";
import { DAY, HOUR, instantOf, iso, wallClock, when } from "./clock.js";
import { button, fill, h } from "./dom.js";
import { oneAtATime } from "./follow.js";
import { choice } from "./forms.js";
import { amend, isPast, isPosition, link, moment, route } from "./route.js";
import { travel, twin, watch } from "./twin.js";

const FRAME_MS = 500;
const STEPS = [
  [HOUR, "1 hour"],
  [DAY, "1 day"],
  [7 * DAY, "1 week"],
  [30 * DAY, "30 days"],
];
const LABELS = { at: "The dam at", known: "As known at" };
const move = oneAtATime(travel);

/** Return the address of the current page at another moment. */
export function linkAt(other) {
  const { page, ...parameters } = route();
  return link(page, { ...parameters, at: null, known: null, ...other });
}

/** Show the bar while the address names a moment. */
export async function showPast(signal) {
  const bar = document.getElementById("past");
  document.body.classList.toggle("past", isPast());
  bar.replaceChildren();
  if (!isPast()) return;
  const [title, sliders] = [h("p"), h("div.sliders")];
  const back = h("a.button", { href: linkAt({}) }, "Back to the present");
  bar.append(h("div.row", title, playback(signal), back), sliders);
  watch(signal, () => fill(title, h("b", "⟲ The past"), sentence(twin.moment)));
  const span = await getNow("span").catch(() => null);
  if (span) sliders.append(...Object.keys(LABELS).map((key) => slider(signal, key, span[key])));
}

function sentence({ at, known }) {
  const records = isPosition(known)
    ? `up to event ${known}`
    : `by ${when(known && instantOf(known), true)}`;
  const basis = known ? `with what was recorded ${records}` : "with all that is known today";
  return `${at ? `The dam at ${when(instantOf(at))}` : "The latest values"}, ${basis}. Nothing here is live.`;
}

function go(key, instant) {
  amend({ [key]: iso(Math.min(instant, serverTime())) });
  return move();
}

function slider(signal, key, first) {
  const [min, max] = [Math.floor(Date.parse(first) / 1000), Math.ceil(serverTime() / 1000)];
  const range = h("input", { type: "range", min, max, "aria-label": `${LABELS[key]}, slider` });
  const typed = h("input", { type: "datetime-local", step: 1, min: "1701-01-01T00:00" });
  range.oninput = () => go(key, range.value * 1000);
  typed.onchange = () => typed.value && typed.checkValidity() && go(key, instantOf(typed.value));
  watch(signal, () => {
    const shown = twin.moment[key] ?? (key === "at" ? twin.moment.known : null);
    const instant = shown && !isPosition(shown) ? instantOf(shown) : null;
    if (!range.matches(":active")) range.value = instant === null ? max : instant / 1000;
    if (typed !== document.activeElement)
      typed.value = instant ? wallClock(instant).slice(0, 19) : "";
  });
  return h("div.row", h("label", LABELS[key], typed), range);
}

/** Playing moves `at`. If `known` is a time, it moves in step, which replays the screen. */
function playback(signal) {
  const step = choice("Step", "step", STEPS, DAY);
  const toggle = button("▶ Play", () => (timer ? stop() : start()));
  let timer = null;
  function stop() {
    timer = clearInterval(timer);
    fill(toggle, "▶ Play");
  }
  function start() {
    timer = setInterval(advance, FRAME_MS);
    fill(toggle, "❚❚ Pause");
  }
  function advance() {
    if (JSON.stringify(moment()) !== JSON.stringify(twin.moment)) return;
    const times = Object.entries(moment()).filter(([, time]) => time && !isPosition(time));
    const later = times.map(([key, time]) => [key, instantOf(time) + Number(step.control.value)]);
    if (later.every(([, instant]) => instant > serverTime())) stop();
    later.forEach(([key, instant]) => go(key, instant));
  }
  signal.addEventListener("abort", stop);
  return [step, toggle];
}
