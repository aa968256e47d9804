// Draws triangles and lines with WebGL. Plotly rebuilds a mesh on each change, which is too slow
// for a slider or a swinging mode; here a change is one buffer or one number.

/** Viridis, which has no red to be taken for an alarm, and reads without colour vision. */
export const RAMP = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
/** The share of the ramp that stands for no value. */
export const UNCOLOURED = -1;

const VERTEX = `#version 300 es
  in vec3 position, shift;
  in float share;
  uniform mat3 turn;
  uniform vec3 scale, offset;
  uniform float gain, lift;
  out vec3 seen;
  out float along, reach;
  void main() {
    seen = turn * (position + gain * shift);
    along = share;
    reach = length(position);
    gl_Position = vec4((seen + vec3(0, 0, lift)) * scale + offset, 1);
  }`;

const FRAGMENT = `#version 300 es
  precision highp float;
  in vec3 seen;
  in float along, reach;
  uniform vec3 ramp[5];
  uniform vec4 colour;
  uniform float shading, horizon;
  out vec4 pixel;
  void main() {
    int step = clamp(int(4. * along), 0, 3);
    vec3 own = along < -.5 ? colour.rgb : mix(ramp[step], ramp[step + 1], 4. * along - float(step));
    vec3 normal = normalize(cross(dFdx(seen), dFdy(seen)) + vec3(0, 0, 1e-30));
    float light = 1. - shading * (1. - max(dot(normal, normalize(vec3(-.35, .6, .7))), 0.));
    float opacity = colour.a * (1. - smoothstep(.6 * horizon, horizon, reach));
    pixel = vec4(own / 255. * light, 1) * opacity;
  }`;

export class Painter {
  /** Each layer's buffers, by the layer itself. */
  #loaded = new Map();

  constructor(gl) {
    const program = gl.createProgram();
    for (const [type, source] of [
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    Object.assign(this, { gl, program });
    [gl.DEPTH_TEST, gl.BLEND].forEach((feature) => gl.enable(feature));
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    gl.uniform3fv(this.#uniform("ramp"), RAMP.flat());
  }

  /** Draw the layers in order, with each `shift` multiplied by `gain`. */
  paint(layers, { turn, scale, offset }, gain) {
    const { gl } = this;
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(this.#uniform("turn"), true, turn.flat());
    gl.uniform3fv(this.#uniform("scale"), scale);
    gl.uniform3fv(this.#uniform("offset"), offset);
    gl.uniform1f(this.#uniform("gain"), gain);
    layers.forEach((layer) => this.#draw(layer));
    for (const [layer, buffers] of this.#loaded) {
      if (layers.includes(layer)) continue;
      Object.values(buffers).forEach((buffer) => gl.deleteBuffer(buffer));
      this.#loaded.delete(layer);
    }
  }

  #draw(layer) {
    const { gl } = this;
    if (!this.#loaded.has(layer)) this.#loaded.set(layer, {});
    this.#feed(layer, "position", 3, 0);
    this.#feed(layer, "shift", 3, 0);
    this.#feed(layer, "share", 1, UNCOLOURED);
    gl.uniform4fv(this.#uniform("colour"), layer.colour);
    gl.uniform1f(this.#uniform("shading"), layer.shading ?? 0);
    gl.uniform1f(this.#uniform("horizon"), layer.horizon ?? 100);
    gl.uniform1f(this.#uniform("lift"), layer.isLines ? 0.01 : 0); // out of the faces that they lie in
    gl.depthMask(layer.colour[3] === 1);
    gl.drawArrays(layer.isLines ? gl.LINES : gl.TRIANGLES, 0, layer.position.length / 3);
  }

  #feed(layer, name, size, otherwise) {
    const [{ gl }, buffers] = [this, this.#loaded.get(layer)];
    const place = gl.getAttribLocation(this.program, name);
    gl.disableVertexAttribArray(place);
    gl.vertexAttrib1f(place, otherwise);
    if (!layer[name]) return;
    const isNew = !buffers[name];
    gl.bindBuffer(gl.ARRAY_BUFFER, (buffers[name] ??= gl.createBuffer()));
    if (isNew) gl.bufferData(gl.ARRAY_BUFFER, layer[name], gl.STATIC_DRAW);
    gl.enableVertexAttribArray(place);
    gl.vertexAttribPointer(place, size, gl.FLOAT, false, 0, 0);
  }

  #uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }
}
