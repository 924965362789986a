"""Fit a photograph with a multiresolution hash grid, and write a web page that draws the trained model in WebGL2.

The encoding is from "Instant Neural Graphics Primitives" (Müller, Evans, Schied and Keller, 2022).
"""

import argparse
import base64
import string
from pathlib import Path

import matplotlib.cbook
import numpy as np
from PIL import Image, ImageOps
from tqdm import trange

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="by default, the US Navy's portrait of Grace Hopper from matplotlib")
parser.add_argument("--size", type=int, default=256)
parser.add_argument("--steps", type=int, default=400)
args = parser.parse_args()
print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")


class HashGrid(nn.Module):
    """Grids from coarse to fine. Each has a table of features, in which a hash finds the row for a corner."""

    def __init__(self, levels, finest, rows=2**12, features=2):
        super().__init__()
        self.rows = rows
        self.table = nn.Parameter(1e-4 * mg.randn(levels * rows, features))
        self.register_buffer("first_rows", rows * mg.arange(levels).view(levels, 1))
        self.register_buffer("resolutions", mg.tensor(np.geomspace(8, finest, levels).round()).float().view(-1, 1, 1))
        self.register_buffer("corners", mg.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]))

    def forward(self, points):
        positions = points.view(-1, 1, 1, 2) * self.resolutions  # By point, level, corner and axis.
        cells = positions.floor()
        x, y = (cells.long() + self.corners).unbind(-1)
        features = self.table[self.first_rows + ((x ^ y * 2654435761) & (self.rows - 1))]

        # Blend the four corners of each cell.
        offsets = positions - cells
        weights = mg.where(self.corners == 1, offsets, 1 - offsets).prod(-1, keepdim=True)
        return (weights * features).sum(2).flatten(1)


file = args.image or matplotlib.cbook.get_sample_data("grace_hopper.jpg")
picture = ImageOps.fit(ImageOps.exif_transpose(Image.open(file)).convert("RGB"), (args.size, args.size))
colours = mg.tensor(np.asarray(picture)).view(-1, 3) / 255
centres = (mg.arange(args.size) + 0.5) / args.size
points = mg.stack(mg.meshgrid(centres, centres, indexing="xy"), dim=-1).view(-1, 2)

mg.manual_seed(0)
model = nn.Sequential(HashGrid(levels=6, finest=args.size), nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 3))
optimizer = mg.optim.Adam(model.parameters(), lr=2e-2, eps=1e-15)
scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.steps)


@mg.compile
def train_step():
    batch = mg.randint(len(points), (2048,))
    optimizer.zero_grad()
    F.mse_loss(model(points[batch]), colours[batch]).backward()
    optimizer.step()


for _ in trange(args.steps):
    train_step()
    scheduler.step()

with mg.no_grad():
    fitted = model(points).clamp(0, 1)
pixels = (255 * fitted).round().to(mg.uint8).view(args.size, args.size, 3)
Image.fromarray(pixels.numpy()).save("hash_grid.png")

network, weights = mg.gl.to_glsl_and_texture(model, 2)
page = string.Template(Path(__file__).with_name("hash_grid_page.html").read_text("utf-8")).substitute(
    size=args.size,
    network=network,
    weights=base64.b64encode(weights.tobytes()).decode(),
    width=weights.shape[1],
    height=weights.shape[0],
)
Path("hash_grid.html").write_text(page, "utf-8")
print(f"Open hash_grid.html. PSNR in dB: {-10 * F.mse_loss(fitted, colours).log10():.1f}")
