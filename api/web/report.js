// Asking for the periodic report, which the server writes as one file.

import { download } from "./api.js";
import { DAY, wallClock } from "./clock.js";
import { h } from "./dom.js";
import { closeDialogs, dialog, field, form } from "./forms.js";
import { moment } from "./route.js";
import { now } from "./twin.js";

export function askForReport() {
  const day = (label, name, time) =>
    field(label, name, { type: "date", required: true, value: wallClock(time).slice(0, 10) });
  const fields = [day("First day", "from", now() - 30 * DAY), day("Last day", "to", now())];
  async function write({ from, to }) {
    await download(
      "report",
      { from, to: `${to}T23:59:59`, known: moment().known },
      `report-${from}-${to}.html`,
    );
    closeDialogs();
  }
  dialog("Report", form(fields, h("button.primary", "Download"), write));
}
