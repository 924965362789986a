"""A network learns an image while a window shows it, drawn straight from the tensor.

With --headless FILE.gif there is no window, and the frames become an animation.
"""

import argparse
import sys

import matplotlib.cbook
import moderngl
import numpy as np
from PIL import Image, ImageOps
from tqdm import trange

import minigrad as mg
from minigrad import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="by default, the US Navy's portrait of Grace Hopper from matplotlib")
parser.add_argument("--headless", metavar="FILE", help="write an animation instead of opening a window")
parser.add_argument("--frames", type=int, default=240)
parser.add_argument("--size", type=int, default=96)
args = parser.parse_args()

if args.headless:
    options = {"backend": "egl"} if sys.platform == "linux" else {}  # EGL needs no display.
    ctx = moderngl.create_context(require=430, standalone=True, **options)
    screen = ctx.simple_framebuffer((2 * args.size, 2 * args.size))
else:
    import moderngl_window

    window_class = moderngl_window.get_local_window_cls("pyglet")
    window = window_class(title="minigrad", gl_version=(4, 3), size=(576, 576))
    ctx = window.ctx
    screen = window.fbo

mg.gl.attach(ctx)
print("Running on", mg.gl.info()["renderer"])

file = args.image or matplotlib.cbook.get_sample_data("grace_hopper.jpg")
picture = ImageOps.fit(Image.open(file).convert("RGB"), (args.size, args.size))
target = mg.tensor(np.asarray(picture)) / 255

# Fourier features: waves of many frequencies across the image let a small network draw edges.
mg.manual_seed(0)
axis = mg.linspace(-1, 1, args.size)
coordinates = mg.stack(mg.meshgrid(axis, axis), dim=-1)
frequencies = 8 * mg.randn(2, 32)
phases = coordinates @ frequencies
features = mg.cat([phases.sin(), phases.cos()], dim=-1)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3), nn.Sigmoid())
optimizer = mg.optim.Adam(model.parameters(), lr=1e-2)


@mg.compile
def train_step():
    optimizer.zero_grad()
    image = model(features)
    loss = nn.functional.mse_loss(image, target)
    loss.backward()
    optimizer.step()
    return image, loss


texture = ctx.texture((args.size, args.size), 3, dtype="f4")
program = ctx.program(
    vertex_shader="""#version 330
    out vec2 uv;
    void main() {  // One triangle that covers the screen.
        uv = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1);
        gl_Position = vec4(2.0 * uv - 1.0, 0.0, 1.0);
    }""",
    fragment_shader="""#version 330
    uniform sampler2D image;
    in vec2 uv;
    out vec4 colour;
    void main() { colour = texture(image, vec2(uv.x, 1.0 - uv.y)); }""",
)
triangle = ctx.vertex_array(program, [])

frames = []
for frame in trange(args.frames):
    image, loss = train_step()
    mg.gl.to_texture(image, texture)
    screen.use()
    texture.use()
    triangle.render(vertices=3)
    if not args.headless:
        window.swap_buffers()
        if window.is_closing:
            break
    elif frame >= len(frames) ** 2 / 2:  # Keep more frames early on, when the image changes fastest.
        screenshot = Image.frombytes("RGB", screen.size, screen.read())
        frames.append(ImageOps.flip(screenshot))  # OpenGL's rows run from the bottom up.

mg.gl.detach()  # Now the model and the loss no longer need the window.
if not args.headless:
    window.destroy()

print(f"Final loss: {loss:.5f}")
if args.headless:
    frames[0].save(args.headless, append_images=frames[1:], save_all=True, duration=150, loop=0)
