"""PyTorch's functional pools, on float and quantized tensors."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from qpool_viz._dialects.dialect import choices_for
from qpool_viz._engine.rounding import Lanes
from qpool_viz._tools.live.question import Question, Skipped, Unsupported
from qpool_viz.quant import Array

_LANES = {"AVX512": 16, "AVX2": 8}.get(torch.backends.cpu.get_cpu_capability(), 0)


def x86(case: Question) -> Array:
    return _run(case, "x86")


def qnnpack(case: Question) -> Array:
    return _run(case, "qnnpack")


def _run(case: Question, engine: str) -> Array:
    x, quant = torch.from_numpy(case.x), case.quant
    if quant:
        _select_engine(case, engine)
        x = torch._make_per_tensor_quantized_tensor(x, quant.scale, quant.zero_point)
    if case.layer.layout.channels_last:
        x = x.permute(0, -1, *range(1, x.ndim - 1))
    y = {"average": _average, "max": _max, "adaptive": _adaptive}[case.layer.kind](x, case)
    if case.clip:
        y = y.contiguous()  # QNNPACK's clamp mixes up a channels-last tensor
        y = torch.relu(y) if case.clip == (0, None) else torch.clamp(y, *case.clip)
    return np.asarray(y.int_repr() if quant else y)


def _average(x: Any, case: Question) -> Any:
    if case.is_dilated:
        raise Unsupported("dilation")
    kernel, stride, padding = _windows(case)
    flags = case.layer.ceil_mode, case.layer.count_include_pad, case.layer.divisor_override
    if case.layer.rank == 1:  # as avg_pool1d does, which lacks divisor_override
        row = x.unsqueeze(-2), [1, *kernel], [1, *stride], [0, *padding]
        return functional.avg_pool2d(*row, *flags).squeeze(-2)
    return getattr(functional, f"avg_pool{case.layer.rank}d")(x, kernel, stride, padding, *flags)


def _max(x: Any, case: Question) -> Any:
    pool = getattr(functional, f"max_pool{case.layer.rank}d")
    return pool(x, *_windows(case), case.per_axis("dilation"), case.layer.ceil_mode)


def _adaptive(x: Any, case: Question) -> Any:
    return getattr(functional, f"adaptive_avg_pool{case.layer.rank}d")(x, case.per_axis("outputs"))


def _windows(case: Question) -> list[list[int]]:
    if case.per_axis("before") != case.per_axis("after"):
        raise Unsupported("uneven padding")
    return [case.per_axis(field) for field in ("kernel", "stride", "before")]


def _select_engine(case: Question, engine: str) -> None:
    if engine not in torch.backends.quantized.supported_engines:
        raise Skipped(f"this build has no {engine} engine")
    rounding = choices_for(case.dialect, case.layer)["rounding"]
    # Adaptive pools have no kernel wider than AVX2's, and a maximum needs no rounding.
    lanes = min(_LANES, 8) if case.layer.kind == "adaptive" else _LANES
    if isinstance(rounding, Lanes) and rounding.width != lanes and case.layer.kind != "max":
        fills_a_vector = case.layer.layout.size("C") >= min(rounding.width, lanes)
        if fills_a_vector:
            raise Skipped(f"vector code with {rounding.width} lanes; this CPU has {lanes}")
    torch.backends.quantized.engine = engine
