// Fields, forms and dialogs. A refusal is shown beside what was typed, and nothing is lost.

import { button, card, fill, h, problem } from "./dom.js";
import { edited } from "./twin.js";

const TOAST_MS = 4000;
let toastTimer;

export const field = (label, name, attributes = {}) =>
  h("label", label, h("input", { name, autocomplete: "off", ...attributes }));

export const checkbox = (label, name, attributes = {}) =>
  h("label", h("input", { name, type: "checkbox", ...attributes }), label);

/** Return a choice. `options` maps values to their labels, or lists such pairs. */
export function choice(label, name, options, chosen, attributes = {}) {
  const pairs = Array.isArray(options) ? options : Object.entries(options);
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("label", label, h("select", { name, ...attributes }, pairs.map(option)));
}

export const reason = () => field("Reason, for the log", "reason", { required: true });

/** Return a field for a number. It is text, since browsers silently drop a comma from a number. */
export const numberField = (label, name, attributes = {}) =>
  field(label, name, { title: "A number, such as -12.4", ...attributes });

/** Return the number that someone typed, with a point or a comma, or null for nothing. */
export function typedNumber(text = "") {
  const tidy = text.trim().replace("−", "-");
  if (!tidy) return null;
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(tidy))
    throw new Error(
      `"${text}" can be read in two ways. Write it with a point, or without the comma.`,
    );
  if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d\d?)?$/i.test(tidy))
    throw new Error(`"${text}" is not a number. Write it like -12.4.`);
  return Number(tidy.replace(",", "."));
}

/** Return a form that gives `submit` its filled-in fields, and shows what that throws. */
export function form(fields, actions, submit) {
  const refusal = h("div.stack");
  async function onsubmit(event) {
    event.preventDefault();
    const given = [...new FormData(element)].filter(([, value]) => value !== "");
    element.inert = true;
    try {
      await submit(Object.fromEntries(given), element);
      fill(refusal);
    } catch (error) {
      fill(refusal, problem(error));
    }
    element.inert = false;
  }
  const element = h("form", { onsubmit }, fields, refusal, h("div.row", actions));
  return element;
}

export function dialog(title, ...content) {
  const close = button("Close", () => element.close());
  const element = h("dialog", { "aria-label": title }, card([title, close], content));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
}

export const closeDialogs = () =>
  document.querySelectorAll("dialog").forEach((each) => each.close());

/** Ask for a command's fields in a dialog, and have `submit` send it. */
export function ask(title, fields, action, submit) {
  const send = async (values) => {
    await submit(values);
    closeDialogs();
    recorded();
  };
  closeDialogs();
  dialog(title, form(fields, h("button.primary", action), send));
}

/** Say that a command was recorded, and reload what it may have changed. */
export function recorded(text = "Recorded in the log.") {
  toast(text);
  edited();
}

export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), TOAST_MS);
}

/** Return a click handler that sends a command with no fields to ask for. */
export const doing = (send) => () =>
  send().then(
    () => recorded(),
    (error) => dialog("That was not recorded", problem(error)),
  );
