// What the painter draws: the dam with a field on it, the ground and the reservoir.

import { UNCOLOURED } from "./painter.js";
import { extent } from "./shape.js";

const CONCRETE = [240, 241, 240, 1];
const OUTLINE = [40, 52, 64, 0.7];
const AT_REST = [40, 52, 64, 0.3];
const ROCK = [200, 192, 172, 0.6];
const WATER = [61, 143, 209, 0.55];
const RESERVOIR_LENGTH = 3;

function gather(corners, vectorOf) {
  const flat = new Float32Array(3 * corners.length);
  corners.forEach((vertex, index) => flat.set(vectorOf(vertex), 3 * index));
  return flat;
}

/** Return the numbers of a field: its values, or the lengths of its vectors. */
export const sizesOf = (field) =>
  field.values ?? field.x.map((x, each) => Math.hypot(x, field.y[each], field.z[each]));

/** Return a field's number at each corner of the dam's triangles. */
export function atCorners(shape, field) {
  const sizes = sizesOf(field);
  const triangle = (corner) => shape.body[Math.floor(corner / 3)];
  const index = {
    vertex: (corner) => shape.damCorners[corner],
    triangle,
    element: (corner) => shape.element[triangle(corner)],
  }[field.per];
  return shape.damCorners.map((_, corner) => sizes[index(corner)]);
}

/**
 * Return the ground, the dam and its outline, coloured by `values` over `range` and moved by
 * `vectors`. The ground comes first, so that it never hides the dam.
 */
export function solidLayers(shape, values, [low, high], vectors) {
  const layer = (corners) => ({
    position: gather(corners, (vertex) => shape.points[vertex]),
    shift: vectors && gather(corners, (at) => [vectors.x[at], vectors.y[at], vectors.z[at]]),
  });
  const shareOf = (value) =>
    value === null ? UNCOLOURED : high > low ? (value - low) / (high - low) : 0.5;
  const share = values && Float32Array.from(values, shareOf);
  const outline = { ...layer(shape.outlineCorners), colour: OUTLINE, isLines: true };
  return [
    { ...layer(shape.groundCorners), colour: ROCK, shading: 0.3, horizon: 1.9 },
    { ...layer(shape.damCorners), share, colour: CONCRETE, shading: values ? 0.15 : 0.36 },
    outline,
    ...(vectors ? [{ ...outline, shift: null, colour: AT_REST }] : []),
  ];
}

/** Return the water at a level in m: its surface up to the wet face or, in a section, its depth. */
export function waterLayer(shape, level) {
  const height = shape.place([0, 0, level])[2];
  const shore = level > shape.foot ? (shape.isPlane ? sideOf : waterline)(shape, height) : [];
  const far = ([, y, z]) => [-RESERVOIR_LENGTH, y, z];
  const corners = shore.flatMap(([a, b]) => [a, b, far(b), a, far(b), far(a)]);
  return { position: Float32Array.from(corners.flat()), colour: WATER, horizon: 2.6 };
}

/** Return the pieces of the line where the water meets the dam; over the crest, they lie above it. */
function waterline({ wet, points, halves }, height) {
  const cut = Math.min(height, halves[2] - 1e-4);
  return wet.flatMap((triangle) => {
    const crossings = triangle.flatMap((vertex, side) => {
      const [a, b] = [points[vertex], points[triangle[(side + 1) % 3]]];
      if (a[2] < cut === b[2] < cut) return [];
      const part = (cut - a[2]) / (b[2] - a[2]);
      return [[a[0] + part * (b[0] - a[0]), a[1] + part * (b[1] - a[1]), height]];
    });
    return crossings.length ? [crossings] : [];
  });
}

/** Return a line just behind a section, from under the water to its surface. The dam hides it. */
function sideOf({ damCorners, points, halves }, height) {
  const own = damCorners.map((vertex) => points[vertex]);
  const front = (near) =>
    extent(own.filter(([, , z]) => Math.abs(z - near) < 0.05).map(([x]) => x))[0];
  const x = Math.max(front(halves[2]), front(-halves[2]));
  return [
    [
      [x, 0.01, -halves[2]],
      [x, 0.01, height],
    ],
  ];
}
