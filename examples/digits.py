"""Read scikit-learn's handwritten digits, of 8 by 8 pixels, with a multilayer perceptron."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from tqdm import trange

import minigrad as mg
from minigrad import nn
from minigrad.utils.data import DataLoader, TensorDataset, random_split

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

digits = load_digits()
pixels = mg.tensor(digits.data / 16, dtype=mg.float32)  # From 0 to 1.
dataset = TensorDataset(pixels, mg.tensor(digits.target, dtype=mg.int64))
train, test = random_split(dataset, [0.8, 0.2])

model = nn.Sequential(nn.Linear(64, 128), nn.ELU(), nn.Linear(128, 10))
optimizer = mg.optim.Adam(model.parameters(), lr=0.01)

progress = trange(20, unit="epoch")
for _ in progress:
    for images, labels in DataLoader(train, batch_size=64, shuffle=True):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    progress.set_postfix(loss=loss.item())

images, labels = test[:]
with mg.no_grad():
    guesses = model(images).argmax(dim=1)
print(f"Test accuracy: {(guesses == labels).float().mean():.1%}")

figure, grid = plt.subplots(3, 8, figsize=(8, 4))
for axes, image, guess, label in zip(grid.flat, images.numpy(), guesses.tolist(), labels.tolist(), strict=False):
    axes.imshow(image.reshape(8, 8), cmap="gray_r")
    axes.set_title(guess, color="green" if guess == label else "red")
    axes.axis("off")
figure.savefig("digits.png")
print("Saved digits.png")
