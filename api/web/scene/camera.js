// A parallel view of the dam, turned by dragging or with the arrow keys.

const DEPTH = 30; // in radii of the dam
const MARGIN = 0.82;
const KEYS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** Return the first view: a plane section from its side, and a solid from downstream. */
export const home = (isPlane) => ({
  yaw: isPlane ? -Math.PI / 2 : -0.5,
  pitch: isPlane ? 0 : 0.35,
  zoom: 1,
  pan: [0, 0],
});

/** Return the rotation, scale and offset that fit a box of these half sizes into the picture. */
export function lens({ yaw, pitch, zoom, pan }, halves, width, height) {
  const [c, s, level, tilt] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
  const turn = [
    [-s, c, 0],
    [-c * tilt, -s * tilt, level],
    [c * level, s * level, tilt],
  ];
  const [across, up] = turn.map((row) => dot(row.map(Math.abs), halves));
  const pixels = MARGIN * zoom * Math.min(width / across, height / up);
  const offset = [(2 * pan[0]) / width, (-2 * pan[1]) / height, 0];
  return { turn, scale: [pixels / width, pixels / height, -1 / DEPTH], offset };
}

/** Return where a point appears, in pixels from the top left. */
export function project({ turn, scale, offset }, point, width, height) {
  const [x, y] = [0, 1].map((axis) => dot(turn[axis], point) * scale[axis] + offset[axis]);
  return [((1 + x) * width) / 2, ((1 - y) * height) / 2];
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const zoomed = (view, factor) => ({ ...view, zoom: clamp(view.zoom * factor, 0.3, 20) });

function dragged(view, [dx, dy], pans) {
  if (pans) return { ...view, pan: [view.pan[0] + dx, view.pan[1] + dy] };
  return { ...view, yaw: view.yaw - dx / 200, pitch: clamp(view.pitch + dy / 200, -0.3, 1.5) };
}

/** Let the user steer. `change` is given a function from the old view to the new one. */
export function steer(canvas, change) {
  let last = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  };
  canvas.onlostpointercapture = () => (last = null);
  canvas.onpointermove = (event) => {
    if (event.pointerId !== last?.pointerId) return;
    const step = [event.clientX - last.clientX, event.clientY - last.clientY];
    change((view) => dragged(view, step, event.shiftKey));
    last = event;
  };
  canvas.onkeydown = (event) => {
    if (!KEYS[event.key]) return;
    event.preventDefault();
    change((view) => dragged(view, KEYS[event.key], event.shiftKey));
  };
  canvas.onwheel = (event) => {
    if (!event.ctrlKey) return; // the wheel alone scrolls the page
    event.preventDefault();
    change((view) => zoomed(view, event.deltaY < 0 ? 1.1 : 1 / 1.1));
  };
}
