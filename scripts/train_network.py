"""Draw digits, train the lesson's classifier on them, and save it as int8 with its test pictures.

Usage: python scripts/train_network.py OUTPUT.npz

It needs PyTorch, and about a minute of one core. The course reads the file
qpool_viz/_course/network/digits.npz. Everything is seeded, but float arithmetic differs between
processors, so another machine may get other weights. The figures in the notebooks then change too.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

from qpool_viz import Pool
from qpool_viz._course.network.model import LAYERS
from qpool_viz._files import write_file

SIZE, TRAINING_PICTURES, TEST_PICTURES, CALIBRATION_PICTURES = 16, 20_000, 500, 1000
EPOCHS, BATCH = 8, 64
# Name: output channels, kernel size.
CONVOLUTIONS = {
    "conv 1": (8, 3),
    "conv 2": (16, 3),
    "conv 3": (24, 3),
    "conv 4": (32, 1),
    "scores": (10, 1),
}
# Without VNNI instructions, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
LARGEST_WEIGHT = 63

# The path of the pen for each digit, as points "xy" on a grid from 0 to 8.
PATHS = [
    "40 21 14 27 48 67 74 61 40 21",
    "22 40 44 48",
    "12 30 50 62 54 18 48 78",
    "11 40 61 53 34 65 67 48 17",
    "75 45 05 32 50 54 58",
    "70 40 20 14 43 65 67 48 17",
    "60 31 14 27 48 67 65 44 15",
    "10 40 70 54 38",
    "40 21 23 65 67 48 27 25 63 61 40",
    "63 44 23 21 40 61 64 57 28",
]


def draw(digit: int, rng: np.random.Generator) -> np.ndarray:
    """Write a digit with an unsteady hand, at any slant, size and place, and add a stray mark."""
    points = np.array([[int(x), int(y)] for x, y in PATHS[digit].split()], float) - 4
    points += rng.normal(0, 0.6, points.shape)
    for _ in range(2):  # cutting the corners off makes a curve
        steps = np.diff(points, axis=0)
        cuts = np.stack([points[:-1] + steps / 4, points[1:] - steps / 4], 1).reshape(-1, 2)
        points = np.vstack([points[0], cuts, points[-1]])
    slant = np.diag(rng.uniform(1.1, 1.5, 2)) + rng.normal(0, 0.2, (2, 2)) * (1 - np.eye(2))
    points = points @ slant + SIZE / 2 + rng.uniform(-1.5, 1.5, 2)
    stray = rng.uniform(0, SIZE, 2) + rng.normal(0, 2, (2, 2))

    image = Image.new("L", (4 * SIZE, 4 * SIZE))
    for line in (stray, points):
        ink, width = int(rng.integers(150, 256)), int(rng.integers(4, 8))
        ImageDraw.Draw(image).line((4 * line).ravel().tolist(), ink, width, joint="curve")
    return np.asarray(image.reduce(4))


def pictures(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    digits = rng.permutation(count) % 10
    return np.stack([draw(digit, rng) for digit in digits])[:, None], digits


def build() -> nn.Sequential:
    layers, channels = [], 1
    for name, pool in LAYERS.items():
        if isinstance(pool, Pool):
            layers.append(nn.AvgPool2d(pool.kernel_size, pool.stride, pool.padding, pool.ceil_mode))
        elif pool:
            layers.append(nn.AdaptiveAvgPool2d(1))
        else:
            width, kernel = CONVOLUTIONS[name]
            after = [] if name == "scores" else [nn.BatchNorm2d(width), nn.ReLU()]
            layers.append(nn.Sequential(nn.Conv2d(channels, width, kernel, padding="same"), *after))
            channels = width
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def train(model: nn.Sequential, x: torch.Tensor, digits: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * -(-len(x) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            loss = nn.functional.cross_entropy(model(x[batch]).flatten(1), digits[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1} of {EPOCHS}: loss {loss.item():.3f}", flush=True)
    model.eval().requires_grad_(False)


def quantize(model: nn.Sequential, x: torch.Tensor) -> dict[str, np.ndarray]:
    """Fit int8 to the range of each convolution's output on `x`. A pool keeps its input's codes."""
    arrays, scale = {}, 1 / 255
    for (name, pool), layer in zip(LAYERS.items(), model, strict=True):
        x = layer(x)
        if pool:
            continue
        conv = nn.utils.fuse_conv_bn_eval(*layer[:2]) if len(layer) > 1 else layer[0]
        weight_scales = conv.weight.abs().amax((1, 2, 3)) / LARGEST_WEIGHT
        weights = (conv.weight / weight_scales[:, None, None, None]).round()
        arrays[f"{name}.weights"] = np.ascontiguousarray(weights, np.int8)
        arrays[f"{name}.weight_scales"] = weight_scales.numpy()
        arrays[f"{name}.bias"] = (conv.bias / (scale * weight_scales)).round().int().numpy()
        low, high = min(x.min().item(), 0), x.max().item()
        scale = (high - low) / 255
        arrays[f"{name}.scale"] = np.float32(scale)
        arrays[f"{name}.zero_point"] = np.int8(round(-128 - low / scale))
    return arrays


def main(path: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    pixels, digits = pictures(TRAINING_PICTURES, seed=1)
    x, model = torch.tensor(pixels / np.float32(255)), build()
    train(model, x, torch.tensor(digits))
    arrays = quantize(model, x[:CALIBRATION_PICTURES])

    pixels, digits = pictures(TEST_PICTURES, seed=2)
    labels = model(torch.tensor(pixels / np.float32(255))).flatten(1).argmax(1).numpy()
    print(f"In float32, {np.mean(labels == digits):.1%} of the test pictures are right.")
    np.savez_compressed(file := io.BytesIO(), pixels=pixels, digits=np.int8(digits), **arrays)
    write_file(path, file.getvalue())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the classifier of 'Does it matter?'.")
    parser.add_argument("output", type=Path)
    main(parser.parse_args().output)
