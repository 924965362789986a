"""Fit a signed distance field, export the network as GLSL, and ray-march it in a plain fragment shader."""

import sys
from pathlib import Path

import moderngl
from PIL import Image, ImageOps
from tqdm import trange

import minigrad as mg
from minigrad import nn

print("Running on", mg.gl.info()["renderer"])


def distance(points):
    """A ring with a ball melted into its side."""
    x, y, z = points.unbind(1)
    ring = (((x**2 + z**2).sqrt() - 0.6) ** 2 + y**2).sqrt() - 0.2
    ball = ((x - 0.5) ** 2 + (y - 0.2) ** 2 + z**2).sqrt() - 0.35
    # A smooth minimum of the two distances joins the shapes without a crease.
    sharpness = 20
    exponents = mg.stack([-sharpness * ring, -sharpness * ball], dim=1)
    return -exponents.logsumexp(1, keepdim=True) / sharpness


class Sine(nn.Module):
    def forward(self, x):
        return (3 * x).sin()


mg.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 16), Sine(), nn.Linear(16, 16), Sine(), nn.Linear(16, 1))
optimizer = mg.optim.Adam(model.parameters(), lr=1e-2)
scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=1500)


@mg.compile
def train_step():
    points = 2.2 * mg.rand(512, 3) - 1.1
    optimizer.zero_grad()
    loss = nn.functional.l1_loss(model(points), distance(points))
    loss.backward()
    optimizer.step()
    return loss


for _ in trange(1500):
    loss = train_step()
    scheduler.step()
print(f"Mean error: {loss:.4f}")

network = mg.gl.to_glsl(model, 3)
Path("sdf.glsl").write_text(network)

# From here on there is no minigrad: this is what a game would do.
RAY_MARCHER = """
in vec2 uv;
out vec4 colour;

float field(vec3 p) {
    float y[1];
    net(float[3](p.x, p.y, p.z), y);
    return max(y[0], length(p) - 1.05);  // The network knows nothing far from the shape.
}

void main() {
    vec3 p = vec3(0.0, 1.5, 2.0);  // The camera, which looks at the origin.
    vec3 ahead = normalize(-p);
    vec3 right = vec3(1.0, 0.0, 0.0);
    vec3 up = cross(right, ahead);
    vec3 ray = normalize(2.2 * ahead + uv.x * right + uv.y * up);

    // No surface is nearer than the field's value, so the ray can safely advance by that much.
    float gap = 1.0;
    for (int i = 0; i < 48 && gap > 0.002 && length(p) < 3.0; i++) {
        gap = field(p);
        p += ray * gap;
    }

    // The normal is the gradient of the field, by finite differences.
    vec2 e = vec2(0.01, 0.0);
    vec3 normal = normalize(vec3(field(p + e.xyy), field(p + e.yxy), field(p + e.yyx)) - field(p));
    float light = 0.25 + 0.75 * max(dot(normal, normalize(vec3(-1.0, 2.0, 1.0))), 0.0);
    colour = gap < 0.02 ? vec4(light * vec3(1.0, 0.6, 0.25), 1.0) : vec4(1.0);
}
"""
TRIANGLE = """#version 330
out vec2 uv;
void main() {
    uv = 4.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0;  // One triangle that covers the screen.
    gl_Position = vec4(uv, 0.0, 1.0);
}
"""
options = {"backend": "egl"} if sys.platform == "linux" else {}  # EGL needs no display.
ctx = moderngl.create_context(standalone=True, **options)
screen = ctx.simple_framebuffer((192, 192))
screen.use()
program = ctx.program(vertex_shader=TRIANGLE, fragment_shader="#version 330\n" + network + RAY_MARCHER)
ctx.vertex_array(program, []).render(vertices=3)
screenshot = Image.frombytes("RGB", screen.size, screen.read())
ImageOps.flip(screenshot).save("sdf.png")  # OpenGL's rows run from the bottom up.
