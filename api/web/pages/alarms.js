// All the open alarms, the shelved ones included.

import { alarmItem, openAlarms } from "../alarms.js";
import { card, h, hint } from "../dom.js";
import { live } from "../follow.js";

export function alarmList(signal) {
  const list = () =>
    openAlarms().length ? openAlarms().map(alarmItem) : hint("No alarm is open.");
  return h("div.narrow", card("Open alarms", live(signal, list)));
}
