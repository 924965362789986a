"""Sort Fashion-MNIST's pictures of clothes with a multilayer perceptron.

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
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

train = DataLoader(read_dataset(args.folder, "train"), batch_size=128, shuffle=True)
test = DataLoader(read_dataset(args.folder, "t10k"), batch_size=500)

model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = mg.optim.Adam(model.parameters(), lr=2e-3)
scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.epochs)

accuracies = []
for epoch in range(1, args.epochs + 1):
    for images, labels in tqdm(train, desc=f"Epoch {epoch}", leave=False):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    scheduler.step()

    correct = 0
    with mg.no_grad():
        for images, labels in test:
            guesses = model(images).argmax(dim=1)
            correct = correct + (guesses == labels).sum()
    accuracies.append(correct.item() / len(test.dataset))
    print(f"Test accuracy: {accuracies[-1]:.1%} after epoch {epoch}")

plt.plot(range(1, args.epochs + 1), accuracies, marker="o")
plt.xlabel("epoch")
plt.ylabel("test accuracy")
plt.savefig("fashion_mnist.png")
print("Saved fashion_mnist.png")
