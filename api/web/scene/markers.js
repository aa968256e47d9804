// The sensors on the picture of the dam. They are links, and the worst say what they read.

import { when } from "../clock.js";
import { fill, h } from "../dom.js";
import { quantity, sectionName } from "../format.js";
import { link } from "../route.js";
import { badge, SIGNS } from "../status.js";

const NARROW = 600;
const MOST_CALLOUTS = 3;
const MOST_TAGS = 16;
const MOST_MARKERS = 150;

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

function callout(sensor, isLeft) {
  return h(
    `a.callout${isLeft ? ".left" : ""}`,
    { href: link("sensor", { id: sensor.id }) },
    h("p", h("b", sensor.id), " ", badge(sensor.status)),
    h("p", h("b", quantity(sensor.value, sensor.unit))),
    h("p", h("small", when(sensor.time))),
    h("small", whereabouts(sensor)),
  );
}

const isUrgent = ({ status }) => ["alarm", "outlier"].includes(status.kind);

function tag({ name, status }) {
  const [href, urgent] = [link("sensors", { section: name }), isUrgent({ status })];
  return h(
    `a.tag${urgent ? ".alarm" : ""}`,
    { href, title: status.label },
    urgent && `${SIGNS[status.kind]} `,
    name,
  );
}

export class Markers {
  #pins = h("div");
  #leaders = h("div");
  #callouts = h("div.callouts");
  #pinned = [];
  #called = [];
  #key = "";
  element = h("div.markers", this.#leaders, this.#callouts, this.#pins);

  /** Show sensors, the worst first, and sections. Each has a `status`. */
  show(sensors, sections) {
    const placed = sensors.filter((sensor) => sensor.position).reverse();
    const named = sections.length > MOST_TAGS ? sections.filter(isUrgent) : sections;
    [this.#pinned, this.#called] = [[...named, ...placed], placed.filter(isUrgent)];
    const key =
      link("sensor") + this.#pinned.map((each) => [each.id ?? each.name, each.status.label]);
    if (key !== this.#key) this.#pins.replaceChildren(...named.map(tag), ...placed.map(marker));
    this.#pins.className = placed.length > MOST_MARKERS ? "crowded" : "";
    this.#key = key;
  }

  /** Move everything to where `locate(position)` says, in pixels. */
  place(locate, width) {
    const called = this.#called.slice(width < NARROW ? -1 : -MOST_CALLOUTS);
    called.sort((a, b) => locate(a.position)[1] - locate(b.position)[1]);
    fill(
      this.#callouts,
      called.map((sensor) => callout(sensor, locate(sensor.position)[0] < width / 2)),
    );
    const leaders = called.map((sensor, index) =>
      leader(this.#callouts.children[index], locate(sensor.position)),
    );
    fill(this.#leaders, leaders);
    const pins = [...this.#pins.children];
    this.#pinned.forEach(({ position }, index) => {
      const [x, y] = locate(position);
      pins[index].style.translate = `${x}px ${y}px`;
    });
  }
}

function leader(box, [x, y]) {
  const [left, top] = [box.offsetLeft + box.offsetWidth / 2, box.offsetTop + box.offsetHeight / 2];
  const line = h("div.leader");
  line.style.width = `${Math.hypot(x - left, y - top)}px`;
  line.style.transform = `translate(${left}px, ${top}px) rotate(${Math.atan2(y - top, x - left)}rad)`;
  return line;
}
