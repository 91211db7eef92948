"""A quantized model takes and returns real values. Turn those into the codes that it pooled."""

from collections.abc import Iterator

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._engine.precision import Precision, Printed
from qpool_viz._engine.reals import are_codes, is_whole, to_codes
from qpool_viz.errors import PoolError
from qpool_viz.quant import CODE_TYPES, Array, Quant

from .hints import looks_quantized


def code_readings(
    x: Array, observed: Array, quant: Quant, out_quant: Quant, stated: Precision
) -> Iterator[tuple[Array, Array, str]]:
    """Yield both as codes, and how they were read, for each type that the codes may have."""
    own_types = [each.dtype.name for each in (x, observed) if each.dtype.name in CODE_TYPES]
    x_is_real = x.dtype.kind == "f"
    if x_is_real and is_whole(x) and is_whole(observed):  # codes, unless each is a code's value
        x_is_real = is_whole(steps := to_codes(x, quant)) and bool(_types_for(steps))
    reals = x if x_is_real else quant.dequantize(x)
    y_is_real = observed.dtype.kind == "f" and not are_codes(observed, out_quant, reals)
    if x.dtype.kind != "f" and not y_is_real:
        return
    texts = (x_is_real, stated.input, x, quant), (y_is_real, stated.output, observed, out_quant)
    if any(is_real and np.max(shown.step(a)) > q.scale for is_real, shown, a, q in texts):
        raise PoolError("The printed values do not determine the codes. Print more decimals.")
    x_codes = to_codes(x, quant) if x_is_real else x
    y_codes = to_codes(observed, out_quant) if y_is_real else observed
    if not is_whole(y_codes) or abs(y_codes).max() > 2**31:
        raise PoolError(
            f"observed holds neither codes, nor their real values in {out_quant}. Check out_quant, "
            f"or leave quant out if the output is not quantized. {looks_quantized(observed)}"
        )
    inner = y_codes, quant.zero_point, out_quant.zero_point
    types = own_types[:1] or _types_for(np.rint(x_codes), *inner)
    if not types and not is_whole(x_codes):  # the model quantizes its input, and may clamp it
        types = _types_for(*inner)
    for name in types or ["int16"]:
        codes = quant.quantize(reals, name)
        how = ["real values" if is_real else "codes" for is_real in (x_is_real, y_is_real)]
        words = (
            f"x is read as {how[0]}, and observed as {how[1]}. They are compared as {name} codes"
        )
        if clamped := np.count_nonzero(abs(codes - x_codes) > 0.51):
            words += f", which clamps {clamped:,} of the {x.size:,} samples"
        yield codes, y_codes.astype(np.int64), f"{words}."


def tie_error(case: Case, observed: Array, reals: Array, shown: Printed) -> int:
    """A printed sample near a tie may have had either code. Return the error that this explains."""
    assert case.quant
    reach = 0.499 * shown.step(reals)  # 0.12 stops short of the ties 0.115 and 0.125
    ends = reals - reach, reals + reach
    low, high = (case.replace(x=case.quant.quantize(x, case.x.dtype)).try_predict() for x in ends)
    if not (low and high) or low.plan.shape != observed.shape:
        return 0
    is_between = (low.output <= observed) & (observed <= high.output)
    return int(abs(observed - case.predict().output.astype(int)).max()) if is_between.all() else 0


def _types_for(*codes: Array | int) -> list[str]:
    low, high = min(map(np.min, codes)), max(map(np.max, codes))
    return [t for t in ("uint8", "int8") if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
