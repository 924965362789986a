"""Time exported networks in a fragment shader: with minigrad's maths, with GLSL's own, and with a weight texture."""

import os
import statistics
import sys
import time

os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"

import moderngl

import minigrad as mg
from minigrad import nn

SIDE = 256
ROUNDS = 21
TRIANGLE = """#version 330
void main() { gl_Position = vec4(4.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0, 0.0, 1.0); }"""
MAIN = """
out vec4 colour;
void main() {
    vec2 p = gl_FragCoord.xy / 256.0;
    float y[1];
    net(float[3](p.x, p.y, p.x * p.y), y);
    colour = vec4(y[0]);
}"""


class Sine(nn.Module):
    def forward(self, x):
        return (3 * x).sin()


def seconds_to_draw(triangle):
    start = time.perf_counter()
    triangle.render(vertices=3)
    ctx.finish()
    return time.perf_counter() - start


def compiled(source):
    """The triangle that runs `source`, and the seconds until its first picture."""
    start = time.perf_counter()
    program = ctx.program(vertex_shader=TRIANGLE, fragment_shader=f"#version 330\n{source}{MAIN}")
    triangle = ctx.vertex_array(program, [])
    seconds_to_draw(triangle)
    return triangle, time.perf_counter() - start


ctx = moderngl.create_context(standalone=True, **({"backend": "egl"} if sys.platform == "linux" else {}))
ctx.simple_framebuffer((SIDE, SIDE)).use()
print(f"{ctx.info['GL_RENDERER']}: ms to draw {SIDE} by {SIDE} pixels (median of {ROUNDS}), and seconds to compile")
print("| Network | `to_glsl` | With `fast_math` | `to_glsl_and_texture` |\n|---|--:|--:|--:|")
mg.manual_seed(0)
for width, activation in (16, Sine), (16, nn.Tanh), (64, nn.Tanh), (64, nn.ReLU):
    model = nn.Sequential(nn.Linear(3, width), activation(), nn.Linear(width, width), activation(), nn.Linear(width, 1))
    with_texture, pixels = mg.gl.to_glsl_and_texture(model, 3)
    ctx.texture(pixels.shape[1::-1], 4, pixels, dtype="f4").use()
    sources = mg.gl.to_glsl(model, 3), mg.gl.to_glsl(model, 3, fast_math=True), with_texture
    triangles, compile_times = zip(*map(compiled, sources), strict=True)
    # The forms take turns, so that a busy machine slows them alike.
    rounds = [[seconds_to_draw(triangle) for triangle in triangles] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    cells = [f"{1000 * draw:.1f} ms, {wait:.1f} s" for draw, wait in zip(medians, compile_times, strict=True)]
    print(f"| 3-{width}-{width}-1, {activation.__name__} | {' | '.join(cells)} |")
