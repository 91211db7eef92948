"""PyTorch's functional average pools, on float and quantized tensors."""

import numpy as np
import torch

from qpool_viz._core.dialect import choices_for
from qpool_viz._core.inputs import Array
from qpool_viz._core.rules import Lanes
from qpool_viz._verify.case import CannotSpell, Question, Skipped

VERSION = torch.__version__
_LANES = {"AVX512": 16, "AVX2": 8}.get(torch.backends.cpu.get_cpu_capability(), 0)


def x86(case: Question) -> Array:
    return _pool(case, "x86")


def qnnpack(case: Question) -> Array:
    return _pool(case, "qnnpack")


def _pool(case: Question, engine: str) -> Array:
    layer, quant = case.layer, case.quant
    if case.is_dilated or case.per_axis("before") != case.per_axis("after"):
        raise CannotSpell("dilation or uneven padding")
    x = torch.from_numpy(case.x)
    if quant:
        _select_engine(case, engine)
        x = torch._make_per_tensor_quantized_tensor(x, quant.scale, quant.zero_point)
    if case.layer.layout.channels_last:
        x = x.permute(0, -1, *range(1, x.ndim - 1))
    kernel, stride, padding = map(case.per_axis, ("kernel", "stride", "before"))
    flags = layer.ceil_mode, layer.count_include_pad, layer.divisor_override
    if case.layer.rank == 1:  # as avg_pool1d does, which lacks divisor_override
        row = x.unsqueeze(-2), [1, *kernel], [1, *stride], [0, *padding]
        y = torch.nn.functional.avg_pool2d(*row, *flags).squeeze(-2)
    else:
        function = getattr(torch.nn.functional, f"avg_pool{case.layer.rank}d")
        y = function(x, kernel, stride, padding, *flags)
    return np.asarray(y.int_repr() if quant else y)


def _select_engine(case: Question, engine: str) -> None:
    if engine not in torch.backends.quantized.supported_engines:
        raise Skipped(f"this build has no {engine} engine")
    rounding = choices_for(case.dialect, case.layer)["rounding"]
    if isinstance(rounding, Lanes) and rounding.width != _LANES:
        fills_a_vector = case.layer.layout.size("C") >= min(rounding.width, _LANES)
        if fills_a_vector:
            raise Skipped(f"vector code with {rounding.width} lanes; this CPU has {_LANES}")
    torch.backends.quantized.engine = engine
