"""Print real PyTorch outputs, paste them back, and count how often `diagnose` names the cause."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import avg_pool2d, max_pool2d, pad

import qpool_viz as qv

TRIALS = 5
SAME, CEIL = qv.Pool(3, 1, 1), qv.Pool(3, 2, ceil_mode=True)
RIGHT = "nothing is wrong"
# The words that name the cause, the intended pool, and what PyTorch really runs.
Layer = tuple[str, Any, Callable[[Any], Any]]
LAYERS: list[Layer] = [
    (RIGHT, SAME, lambda x: avg_pool2d(x, 3, 1, 1)),
    (RIGHT, CEIL, lambda x: avg_pool2d(x, 3, 2, ceil_mode=True)),
    (RIGHT, qv.AdaptivePool(3), torch.nn.AdaptiveAvgPool2d(3)),
    (RIGHT, qv.MaxPool(3, 2, 1), lambda x: max_pool2d(x, 3, 2, 1)),
    ("count_include_pad is False", SAME, lambda x: avg_pool2d(x, 3, 1, 1, False, False)),
    ("ceil_mode is False", CEIL, lambda x: avg_pool2d(x, 3, 2)),
    ("counts overhang", CEIL, lambda x: avg_pool2d(pad(x, (0, 1, 0, 1)), 3, 2)),
    ("constant divisor 8", SAME, lambda x: avg_pool2d(x, 3, 1, 1, divisor_override=8)),
    ("replicating", SAME, lambda x: avg_pool2d(pad(x, (1,) * 4, "replicate"), 3, 1)),
    ("mirroring", SAME, lambda x: avg_pool2d(pad(x, (1,) * 4, "reflect"), 3, 1)),
    ("the constant 0.5", SAME, lambda x: avg_pool2d(pad(x, (1,) * 4, value=0.5), 3, 1)),
    ("kernel_size is 5", SAME, lambda x: avg_pool2d(x, 5, 1, 2)),
    ("a ReLU", SAME, lambda x: avg_pool2d(x, 3, 1, 1).relu()),
    ("with real zero", qv.MaxPool(2, 1, 1), lambda x: max_pool2d(pad(x, (1,) * 4), 2, 1)),
]
SINGLE: list[Layer] = [
    (RIGHT, qv.AdaptivePool(1), torch.nn.AdaptiveAvgPool2d(1)),
    (RIGHT, qv.Pool(4), torch.nn.AvgPool2d(4)),
    (RIGHT, qv.Pool(3, 4, 1), torch.nn.AvgPool2d(3, 4, 1)),
    (RIGHT, qv.MaxPool(4), torch.nn.MaxPool2d(4)),
    ("count_include_pad is False", qv.Pool(3, 4, 1), torch.nn.AvgPool2d(3, 4, 1, False, False)),
    ("max pool", qv.AdaptivePool(1), torch.nn.AdaptiveMaxPool2d(1)),
]
WAYS = {
    "float32, 4 decimals": (torch.float32, 4, 1),
    "float32, 2 decimals": (torch.float32, 2, 1),
    "float32, scientific notation": (torch.float32, 4, 1e9),
    "float32, values near 0.01": (torch.float32, 4, 0.01),
    "float32, values near 0.001": (torch.float32, 4, 0.001),
    "float16, 4 decimals": (torch.float16, 4, 1),
    "bfloat16, 4 decimals": (torch.bfloat16, 4, 1),
}


def row(label: str, layers: list[Layer], draw: Callable[[], Any], way: str) -> str:
    dtype, decimals, size = WAYS[way]
    torch.set_printoptions(precision=decimals)
    named, cleared, missed = [], [], 0
    for cause, pool, run in layers:
        if size != 1 and "the constant" in cause:
            continue  # the digits cannot show 0.5 beside values of another size
        x = (draw() * size).to(dtype)
        found = qv.diagnose(str(x), str(run(x)), pool)
        is_named = bool(found.matches) and cause in found.matches[0].reason
        (cleared if cause == RIGHT else named).append(is_named)
        missed += cause != RIGHT and found.nothing_wrong
    rates = (f"{sum(found)} of {len(found)}" for found in (named, cleared))
    return f"| {label} | {way} | {' | '.join(rates)} | {missed} |"


def main() -> None:
    torch.manual_seed(0)
    print("| Outputs | Printed as | Bugs named | Correct outputs cleared | Bugs cleared |")
    print("|---" * 5 + "|")
    groups = [
        ("many", LAYERS * TRIALS, lambda: torch.randn(1, 2, 6, 8)),
        ("one", SINGLE * TRIALS, lambda: torch.rand(1, 1, 4, 4)),
    ]
    for (label, layers, draw), way in itertools.product(groups, WAYS):
        print(row(label, layers, draw, way))


if __name__ == "__main__":
    main()
