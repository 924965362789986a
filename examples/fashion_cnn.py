"""Sort Fashion-MNIST's pictures of clothes with a small convolutional network, and draw what its filters see.

On Debian, `apt install dataset-fashion-mnist` puts the data in /usr/share/datasets/fashion-mnist.
"""

import argparse

import matplotlib.pyplot as plt
from idx import read_dataset
from tqdm import tqdm

import minigrad as mg
from minigrad import nn
from minigrad.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds the four IDX files, gzipped or not")
parser.add_argument("--epochs", type=int, default=2)
args = parser.parse_args()

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

train = DataLoader(read_dataset(args.folder, "train"), batch_size=64, shuffle=True)
test = DataLoader(read_dataset(args.folder, "t10k"), batch_size=250)


def block(in_channels, out_channels):
    """Find patterns, then halve the height and the width."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(out_channels), nn.ReLU())


model = nn.Sequential(block(1, 8), block(8, 16), nn.Flatten(), nn.Linear(16 * 7 * 7, 10))
optimizer = mg.optim.AdamW(model.parameters(), lr=5e-3)
scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.epochs * len(train))

for epoch in range(1, args.epochs + 1):
    model.train()
    for images, labels in tqdm(train, desc=f"Epoch {epoch}", leave=False):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()

    model.eval()
    correct = 0
    with mg.no_grad():
        for images, labels in test:
            guesses = model(images).argmax(dim=1)
            correct = correct + (guesses == labels).sum()
    print(f"Test accuracy: {correct.item() / len(test.dataset):.1%} after epoch {epoch}")

# Each row is a picture, followed by the eight channels that the first block makes of it.
images, _ = test.dataset[:4]
feature_maps = model[0](images).detach()
figure, grid = plt.subplots(4, 9, figsize=(9, 4))
for row, image, channels in zip(grid, images, feature_maps, strict=True):
    for axes, picture in zip(row, [*image, *channels], strict=True):
        axes.imshow(picture.numpy(), cmap="gray_r")
        axes.axis("off")
figure.savefig("fashion_cnn.png")
print("Saved fashion_cnn.png")
