// The model's surface, sorted into dam, ground and outline. Lengths are in radii of the dam from
// its centre, since survey coordinates are too large for a graphics card's numbers.

import { get } from "../api.js";
import { twin } from "../twin.js";
import { dot } from "./camera.js";

const CREASE = Math.cos(0.6);
const AXES = ["x", "y", "z"];
let kept = {};

/** Return the shape of the model in force. It is fetched once for each model version. */
export async function shapeOfDam() {
  const version = twin.state.model?.version;
  if (kept.version !== version) kept = { version, shape: shapeOf(await get("surface")) };
  return kept.shape;
}

/** Return the shape of the imported IFC model, which has no zones and no wet face. */
export async function shapeOfBim() {
  const { triangles, ...rest } = await get("bim.geometry");
  return shapeOf({
    ...rest,
    zones: [],
    foundation: [],
    triangles: { ...triangles, zone: [], wet: [] },
  });
}

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

function shapeOf({ vertices, triangles, zones, foundation, ...about }) {
  const corners = triangles.i.map((i, each) => [i, triangles.j[each], triangles.k[each]]);
  const parts = Map.groupBy(corners.keys(), (each) =>
    foundation.includes(zones[triangles.zone[each]]),
  );
  const [body, rock] = [parts.get(false), parts.get(true) ?? []];
  const own = body.flatMap((each) => corners[each]);
  const box = AXES.map((axis) => extent(own.map((vertex) => vertices[axis][vertex])));
  const radius = Math.hypot(...box.map(([low, high]) => high - low)) / 2;
  const place = (point) =>
    box.map(([low, high], axis) => (point[axis] - (low + high) / 2) / radius);
  const points = vertices.x.map((x, each) => place([x, vertices.y[each], vertices.z[each]]));
  const isPlane = about.dimension === 2;
  const facesUp = (each) => normalOf(corners[each].map((vertex) => points[vertex]))[2] > 0.05;
  const ground = isPlane ? rock : rock.filter(facesUp);
  return {
    ...about,
    ...{ isPlane, radius, place, points, body },
    halves: box.map(([low, high]) => (high - low) / 2 / radius),
    element: triangles.element,
    tops: topsOf(about.sections, body, corners, vertices, triangles),
    damCorners: own,
    groundCorners: ground.flatMap((each) => corners[each]),
    outlineCorners: outline(body, corners, points, triangles),
    wet: corners.filter((_, each) => triangles.wet[each]),
  };
}

/** Return each section's name with the middle of its top, in m. */
function topsOf(names, body, corners, { x, y, z }, { section }) {
  const groups = [...Map.groupBy(body, (each) => names[section[each]])].filter(([name]) => name);
  return groups.map(([name, triangles]) => {
    const own = triangles.flatMap((each) => corners[each]);
    const top = extent(own.map((vertex) => z[vertex]))[1];
    const highest = own.filter((vertex) => z[vertex] > top - 0.1);
    const middle = (along) =>
      extent(highest.map((vertex) => along[vertex])).reduce((a, b) => a + b) / 2;
    return { name, position: [middle(x), middle(y), top] };
  });
}

function normalOf([a, b, c]) {
  const [u, v] = [b, c].map((corner) => corner.map((value, axis) => value - a[axis]));
  const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
  return normal.map((part) => part / Math.hypot(...normal));
}

/** Return the ends of the edges at the rim, at a crease, and between sections or zones. */
function outline(body, corners, points, { section, zone }) {
  const edges = new Map();
  for (const each of body) {
    const normal = normalOf(corners[each].map((vertex) => points[vertex]));
    corners[each].forEach((start, side) => {
      const end = corners[each][(side + 1) % 3];
      const key = Math.min(start, end) * points.length + Math.max(start, end);
      const other = edges.get(key);
      const isSame =
        other && section[other.each] === section[each] && zone[other.each] === zone[each];
      if (isSame && Math.abs(dot(normal, other.normal)) > CREASE) edges.delete(key);
      else edges.set(key, { each, normal, ends: [start, end] });
    });
  }
  return [...edges.values()].flatMap((edge) => edge.ends);
}
