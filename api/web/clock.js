// Times are shown and typed on the site's clock, wherever the browser is.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const OFFSET = /^(?:UTC|GMT|Z)? ?(?:([+-])(\d\d?):?(\d\d)?(?::\d\d)?)?$/i;
let zone = "UTC";
let names = null;

/** Use a zone, such as Europe/Zurich, or a fixed offset, such as +01:00. */
export function setZone(name) {
  if (name === zone) return;
  const options = { timeZone: (zone = name), timeZoneName: "longOffset" };
  names = OFFSET.test(name) ? null : new Intl.DateTimeFormat("en", options);
}

export const zoneName = () => (names || /^[a-z]/i.test(zone) ? zone : `UTC${zone}`);

function offsetAt(instant) {
  const text = names ? names.format(instant).split(" ").at(-1) : zone;
  const [, sign, hours = 0, minutes = 0] = OFFSET.exec(text);
  return (sign === "-" ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
}

/** Return what the site's clock shows at a time, as 2026-03-02T11:00:00.000. */
export function wallClock(time) {
  const instant = +new Date(time);
  return new Date(instant + offsetAt(instant)).toISOString().slice(0, -1);
}

/** Return the instant in ms at which the site's clock shows `text`, unless that has an offset. */
export function instantOf(text) {
  if (/[T ].*[Z+-]/i.test(text)) return Date.parse(text.replace(/(T.*) /, "$1+"));
  const [day, hour = "00:00"] = text.split(/[T ]/);
  const shown = Date.parse(`${day}T${hour.padEnd(5, ":00")}Z`);
  return shown - offsetAt(shown - offsetAt(shown));
}

export const iso = (instant) => new Date(instant).toISOString().replace(".000", "");

/** Return a time with its offset, as 2026-03-02 11:00 UTC+1. */
export function when(time, seconds = false) {
  if (!time) return "–";
  const offset = offsetAt(+new Date(time));
  const size = new Date(Math.abs(offset))
    .toISOString()
    .slice(11, 16)
    .replace(/^0|:00$/g, "");
  const shown = wallClock(time).slice(0, seconds ? 19 : 16);
  return `${shown.replace("T", " ")} UTC${offset ? (offset < 0 ? "−" : "+") + size : ""}`;
}

/** Return an ISO 8601 duration as the API writes it, such as P1DT2H, in ms. */
export function lengthOf(text) {
  const units = { Y: 365 * DAY, D: DAY, H: HOUR, M: MINUTE, S: 1000 };
  return [...text.matchAll(/([\d.]+)(\w)/g)].reduce(
    (sum, [, many, unit]) => sum + many * units[unit],
    0,
  );
}

/** Return a length of time in its largest unit, as "3 h". */
export function duration(ms) {
  if (ms < MINUTE) return "<1 min";
  if (ms < 2 * HOUR) return `${Math.floor(ms / MINUTE)} min`;
  if (ms < 2 * DAY) return `${Math.floor(ms / HOUR)} h`;
  return ms < 730 * DAY ? `${Math.floor(ms / DAY)} d` : `${Math.floor(ms / 365.25 / DAY)} y`;
}
