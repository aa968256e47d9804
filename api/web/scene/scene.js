// The picture of the dam: a canvas, the sensors over it, and a legend.

import { button, fill, h, hint } from "../dom.js";
import { number, unitOf } from "../format.js";
import { home, lens, project, steer, zoomed } from "./camera.js";
import { atCorners, sizesOf, solidLayers, waterLayer } from "./layers.js";
import { Markers } from "./markers.js";
import { Painter, RAMP } from "./painter.js";
import { extent } from "./shape.js";

const LARGEST_SHIFT = 0.07; // of the dam's radius
const SWING_MS = 2000;
const NO_WEBGL = "This browser cannot draw the dam, since WebGL 2 is off.";

export class Scene {
  #canvas = h("canvas", {
    tabindex: 0,
    "aria-label": "The dam. Drag or use the arrow keys to turn it.",
  });
  #legend = h("div.scale");
  #markers = new Markers();
  #solids = [];
  #water = { layers: [] };
  #painter = null;
  #frame = null;
  #shape;
  #view;
  #gain = () => 0;
  #swings = false;
  #isPlaced = false;
  #isPainted = false;

  constructor(signal) {
    const change = (next) => this.#shape && this.#look(next(this.#view));
    const tools = h(
      "div.tools",
      button("+", () => change((view) => zoomed(view, 1.3))),
      button("−", () => change((view) => zoomed(view, 1 / 1.3))),
      button("Reset", () => change(() => home(this.#shape.isPlane))),
    );
    const picture = h("div.picture", this.#canvas, this.#markers.element, tools);
    this.element = h("figure.scene", picture, this.#legend);
    steer(this.#canvas, change);
    this.#canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.#canvas.addEventListener("webglcontextrestored", () => {
      this.#painter = null;
      this.#look(this.#view);
    });
    const resizes = new ResizeObserver(() => change((view) => view));
    resizes.observe(this.#canvas);
    signal.addEventListener("abort", () => {
      resizes.disconnect();
      cancelAnimationFrame(this.#frame);
      this.#painter?.gl.getExtension("WEBGL_lose_context")?.loseContext();
      this.#frame = Infinity; // so that no frame is asked for again
    });
  }

  /** Show a shape, with a computed `field` on it if there is one; `moves` by the field's vectors. */
  show(shape, { field, title, moves, swings } = {}) {
    const values = field && atCorners(shape, field);
    const [range, vectors] = [extent(values ?? []), moves && field?.x ? field : null];
    const gain = vectors ? LARGEST_SHIFT / (extent(sizesOf(field))[1] || 1) : 0;
    this.#solids = solidLayers(shape, values, range, vectors);
    this.#gain = (time) => gain * (swings ? Math.sin((2 * Math.PI * time) / SWING_MS) : 1);
    [this.#shape, this.#swings] = [shape, swings];
    const times = field?.unit === "mm" && Number((1000 * gain * shape.radius).toPrecision(2));
    fill(this.#legend, field && legend(title, field.unit, range, times));
    this.#look(this.#view ?? home(shape.isPlane));
  }

  /** Fill the reservoir to a level in m, or leave it out. */
  flood(level) {
    const shape = this.#shape;
    if (!shape || (shape === this.#water.shape && level === this.#water.level)) return;
    this.#water = { shape, level, layers: level === null ? [] : [waterLayer(shape, level)] };
    this.#isPainted = false;
    this.#request();
  }

  /** Show ranked sensors, and the sections with the status that `judge` gives each name. */
  mark(sensors, judge) {
    if (!this.#shape) return;
    const sections = this.#shape.tops.map((top) => ({ ...top, status: judge(top.name) }));
    const placed = sensors.map((each) => ({
      ...each,
      position: each.position ?? this.#shape.sensors?.[each.id],
    }));
    this.#markers.show(
      placed,
      sections.filter((each) => each.status),
    );
    this.#isPlaced = false;
    this.#request();
  }

  #look(view) {
    [this.#view, this.#isPlaced, this.#isPainted] = [view, false, false];
    this.#request();
  }

  #request() {
    this.#frame ??= requestAnimationFrame((time) => this.#draw(time));
  }

  #draw(time) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const seen = lens(this.#view, this.#shape.halves, width, height);
    const locate = (position) => project(seen, this.#shape.place(position), width, height);
    if (!this.#isPlaced) this.#markers.place(locate, width);
    if (!this.#isPainted) this.#paint(seen, time, [width, height]);
    [this.#frame, this.#isPlaced, this.#isPainted] = [null, true, !this.#swings];
    if (this.#swings) this.#request();
  }

  #paint(seen, time, size) {
    const gl = this.#canvas.getContext("webgl2");
    if (!gl) return fill(this.#legend, hint(NO_WEBGL));
    const [width, height] = size.map((length) => Math.round(length * devicePixelRatio));
    if (gl.canvas.width !== width || gl.canvas.height !== height)
      Object.assign(gl.canvas, { width, height });
    const layers = [...this.#solids, ...this.#water.layers];
    (this.#painter ??= new Painter(gl)).paint(layers, seen, this.#gain(time));
  }
}

function legend(title, unit, [low, high], times) {
  const bar = h("div.ramp");
  const colours = RAMP.map((colour) => `rgb(${colour})`);
  bar.style.background = high > low ? `linear-gradient(90deg, ${colours})` : colours[2];
  return [
    h("span.computed", `Computed: ${title}${unit ? ` (${unitOf(unit)})` : ""}`),
    h("div.row", number(low), bar, number(high)),
    times > 0 && hint(`Movement is drawn about ${times.toLocaleString("en")} times as large.`),
  ];
}
