// The sensors on the picture of the dam. They are links, and the worst say what they read.

import { when } from "../clock.js";
import { fill, h } from "../dom.js";
import { quantity, sectionName } from "../format.js";
import { link } from "../route.js";
import { badge, SIGNS } from "../status.js";

const CALLOUT_WIDTH = 200;

const whereabouts = (sensor) =>
  `${sectionName(sensor.section)} · elevation ${quantity(sensor.position[2], "m")}`;

function marker(sensor) {
  const title = `${sensor.id}: ${sensor.status.label}`;
  const attributes = {
    href: link("sensor", { id: sensor.id }),
    title,
    "aria-label": title,
    tabindex: -1,
  };
  return h(`a.marker.${sensor.status.kind}`, attributes, SIGNS[sensor.status.kind]);
}

function callout(sensor) {
  return h(
    "a.callout",
    { href: link("sensor", { id: sensor.id }) },
    h("p", h("b", sensor.id), " ", badge(sensor.status)),
    h("p", h("b", quantity(sensor.value, sensor.unit)), " ", h("small", when(sensor.time))),
    h("small", whereabouts(sensor)),
  );
}

export class Markers {
  #pins = h("div");
  #leaders = h("div");
  #callouts = h("div.callouts");
  #sensors = [];
  #called = [];
  #key = "";
  element = h("div.markers", this.#leaders, this.#pins, this.#callouts);

  /** Show sensors that have a `status`, the worst first. */
  show(sensors) {
    this.#sensors = sensors.filter((sensor) => sensor.position).reverse();
    const key = link("sensor") + this.#sensors.map(({ id, status }) => id + status.label).join();
    if (key !== this.#key) this.#pins.replaceChildren(...this.#sensors.map(marker));
    this.#key = key;
    this.#called = this.#sensors.filter(({ status }) => ["alarm", "outlier"].includes(status.kind));
  }

  /** Move everything to where `locate(position)` says, in pixels. */
  place(locate, width) {
    const room = Math.min(Math.floor(width / CALLOUT_WIDTH), 4) || 1;
    const called = this.#called
      .slice(-room)
      .sort((a, b) => locate(a.position)[0] - locate(b.position)[0]);
    fill(this.#callouts, called.map(callout));
    const leaders = called.map((sensor, index) =>
      leader(this.#callouts.children[index], locate(sensor.position)),
    );
    fill(this.#leaders, leaders);
    this.#sensors.forEach((sensor, index) => {
      const [x, y] = locate(sensor.position);
      this.#pins.children[index].style.translate = `${x}px ${y}px`;
    });
  }
}

function leader(box, [x, y]) {
  const [left, top] = [box.offsetLeft + box.offsetWidth / 2, box.offsetTop + box.offsetHeight];
  const line = h("div.leader");
  line.style.width = `${Math.hypot(x - left, y - top)}px`;
  line.style.transform = `translate(${left}px, ${top}px) rotate(${Math.atan2(y - top, x - left)}rad)`;
  return line;
}
