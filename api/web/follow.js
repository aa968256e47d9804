// Parts of a page that keep themselves up to date.

import { fill, h, hint, problem } from "./dom.js";
import { twin, watch } from "./twin.js";

const CALM_MS = 5000;

/** Return an element that shows `draw()` after each change of the twin. */
export function live(signal, draw, tag = "div.stack") {
  const element = h(tag);
  watch(signal, () => fill(element, draw()));
  return element;
}

/** Return `work` made so that calls never overlap, and only the last of those that wait is run. */
export function oneAtATime(work) {
  let [running, waiting] = [false, false];
  return async function run() {
    if (running) return void (waiting = true);
    running = true;
    try {
      await work();
    } finally {
      running = false;
      if (waiting) {
        waiting = false;
        run();
      }
    }
  };
}

/** Return `key` made to change at most every few seconds, and never in the middle of a drag. */
export function calmed(key) {
  let [value, since] = [key(), performance.now()];
  return () => {
    const isDue = performance.now() - since > CALM_MS && !document.body.matches(":active");
    if (isDue && String(key()) !== String(value)) [value, since] = [key(), performance.now()];
    return value;
  };
}

/** Run `load` now, and when the moment or `key()` changes or the user edits something. */
export function follow(signal, key, load) {
  const run = oneAtATime(() => signal.aborted || load());
  let last;
  watch(signal, () => {
    const next = JSON.stringify([twin.moment, twin.changes.edits, key()]);
    if (next !== last) run();
    last = next;
  });
  return run;
}

/** Return an element that shows what `load` resolves to, or its refusal. It follows `key()`. */
export function loaded(signal, key, load) {
  const element = h("div.stack", hint("Loading…"));
  follow(signal, key, async () => fill(element, await load().catch(problem)));
  return element;
}
