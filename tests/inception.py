"""A small Inception-style network, exported from PyTorch and statically quantized."""

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn

SHAPE = (1, 3, 66, 66)


def conv(inputs, outputs, kernel=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU())


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.one = conv(channels, 16)
        self.three = nn.Sequential(conv(channels, 16), conv(16, 16, 3))
        self.pooled = nn.Sequential(nn.AvgPool2d(3, 1, 1), conv(channels, 16))

    def forward(self, x):
        return torch.cat([self.one(x), self.three(x), self.pooled(x)], 1)


def network():
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.Hardswish(),  # its negative values put the zero point inside the range
        nn.MaxPool2d(3, 2, ceil_mode=True),
        Block(32),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        Block(48),
        nn.MaxPool2d(2, 2, 1, ceil_mode=True),
        Block(48),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(48, 10),
    )
    for layer in layers.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return layers.eval()


def images(count, seed):
    return list(np.random.default_rng(seed).normal(size=(count, *SHAPE)).astype(np.float32))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": x} for x in images(16, seed=0))

    def get_next(self):
        return next(self.feeds, None)


def quantized(folder, activations):
    exported, result = folder / "float.onnx", folder / f"{activations}.onnx"
    example = (torch.zeros(SHAPE),)
    torch.onnx.export(network(), example, exported, input_names=["x"], verbose=False)
    quantization.quantize_static(
        exported,
        result,
        Calibration(),
        activation_type=quantization.QuantType[activations],
        reduce_range=True,  # or else the convolutions saturate on processors without VNNI
    )
    return result
