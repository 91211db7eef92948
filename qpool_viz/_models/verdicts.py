"""Ask each dialect about one pool of a model, and name what they disagree on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpool_viz._analysis.causes import Causes, departure
from qpool_viz._core.dialect import Dialect, choices_for
from qpool_viz._core.errors import NotModelled, PoolError, Refused
from qpool_viz._core.layer import Layer
from qpool_viz._core.layout import Layout
from qpool_viz._core.plan import Plan, plan_shapes
from qpool_viz._core.quant import Quant
from qpool_viz._core.rules import LIMITS, describe
from qpool_viz._core.windows import Axis, place_windows
from qpool_viz._runtimes.catalogue import IDEAL
from qpool_viz._runtimes.onnx import ONNX_REFERENCE
from qpool_viz._runtimes.onnxruntime import ONNXRUNTIME, ONNXRUNTIME_OPSET11, ONNXRUNTIME_QLINEAR
from qpool_viz._runtimes.openvino import OPENVINO
from qpool_viz._runtimes.tvm import TVM

from .site import Shape, Site

_SIZE_RULES = ("same_padding", "floor_size")
_POOL_QDQ_AS_REALS = (TVM,)  # its integer pool knows no scale or zero point


@dataclass(frozen=True)
class Verdict:
    """What one dialect does with a pool."""

    dialect: str
    status: str  # "runs", "refuses" or "not modelled"
    output_shape: Shape | None
    reason: str  # how it departs from the ideal geometry, or why it gives no output


@dataclass(frozen=True)
class ScannedNode(Site):
    """A pool, and what the runtimes make of it."""

    runtimes: tuple[Verdict, ...] = ()
    differences: tuple[str, ...] = ()  # among "shape", "samples", "divisor" and "refusal"
    notes: tuple[str, ...] = ()

    @property
    def differs(self) -> bool:
        return bool(self.differences)


class Geometry(NamedTuple):
    """Kept per axis, so that comparing costs the sum of the sizes and not their product."""

    shape: tuple[int, ...]
    samples: list[bytes]
    divisor: list[bytes]


def judge(site: Site, dialects: Sequence[Dialect] | None) -> ScannedNode:
    sizes = dict(zip(site.layout, site.shape or (), strict=False))
    spatial = [size for axis, size in sizes.items() if axis not in "NC" and isinstance(size, int)]
    if len(spatial) != len(site.layout) - 2:
        note = "not compared, as the shape is unknown; give it with shapes= or --shape"
        return ScannedNode(**vars(site), notes=(note,))
    layer, skipped = _shortened(site, spatial, sizes["C"])
    ideal = _plan(site, layer, IDEAL)
    if isinstance(ideal, PoolError) and min(axis.outputs for axis in place_windows(layer)) > 0:
        return ScannedNode(**vars(site), notes=(f"not compared: {ideal}",))

    verdicts, plans = [], []
    for dialect in dialects or _onnx_runtimes(site):
        plan = _plan(site, layer, dialect)
        if isinstance(plan, PoolError):
            status = "not modelled" if isinstance(plan, NotModelled) else "refuses"
            reason = str(plan).removeprefix(f"{dialect.label} ")
            verdicts.append(Verdict(dialect.label, status, None, reason))
            continue
        outputs = layer.layout.split(plan.declared_shape)[2]
        full = dict(
            zip(layer.layout.spatial_letters, np.add(outputs, skipped).tolist(), strict=True)
        )
        shape = tuple((sizes | full).values())
        verdicts.append(Verdict(dialect.label, "runs", shape, _cause(layer, ideal, plan)))
        plans.append(plan)
    refusal = ("refusal",) if any(verdict.status == "refuses" for verdict in verdicts) else ()
    return ScannedNode(
        **vars(site),
        runtimes=tuple(verdicts),
        differences=_differences(plans) + refusal,
        notes=_value_notes(plans),
    )


def _onnx_runtimes(site: Site) -> list[Dialect]:
    """List the runtimes that load ONNX. A QDQ pool runs fused or not, as optimization is set."""
    unfused = ONNXRUNTIME if site.opset >= 19 else ONNXRUNTIME_OPSET11
    if site.op == "QLinearAveragePool":
        onnxruntime = [ONNXRUNTIME_QLINEAR]
    elif site.quant and site.out_quant and site.dtype in ("uint8", "int8"):
        onnxruntime = [unfused, ONNXRUNTIME_QLINEAR]
    else:
        onnxruntime = [unfused]
    return [ONNX_REFERENCE, *onnxruntime, OPENVINO, TVM]


def _shortened(site: Site, spatial: list[int], channels: object) -> tuple[Layer, list[int]]:
    """Cut whole strides from the middle of each axis, where all dialects see full windows.

    Return the float layer that is left, and the number of outputs cut from each axis.
    """

    def layer(sizes: list[int]) -> Layer:
        # Past 2, the number of channels changes no geometry.
        shape = Layout(site.layout, ()).join(1, 1 if channels == 1 else 2, sizes)
        return Layer(Layout(site.layout, shape), site.pool, np.dtype("float32"), None, None)

    axes = place_windows(layer(spatial))
    skipped = [max(0, (axis.size - axis.span) // axis.stride - 4) for axis in axes]
    return layer([a.size - n * a.stride for a, n in zip(axes, skipped, strict=True)]), skipped


def _plan(site: Site, layer: Layer, dialect: Dialect) -> Plan | PoolError:
    """Plan with the model's codes if the dialect takes them, or else with a type that it takes."""
    types = choices_for(dialect, layer)["types"]
    if site.quant and site.dtype in types and dialect not in _POOL_QDQ_AS_REALS:
        quants = site.quant, site.out_quant or site.quant
        layer = Layer(layer.layout, site.pool, np.dtype(site.dtype), *quants)
    elif "float" not in types and types:
        layer = Layer(layer.layout, site.pool, np.dtype(types[0]), Quant(1, 0), Quant(1, 0))
    if site.states_dilations and "dilations_attribute" in choices_for(dialect, layer)["refuses"]:
        return Refused(f"refuses {LIMITS['dilations_attribute'][0]}.")
    try:
        return plan_shapes(layer, dialect)
    except PoolError as error:
        return error


def _geometry(plan: Plan) -> Geometry:
    def runs(axis: Axis) -> bytes:
        first = np.where(axis.counts.samples > 0, axis.counts.first_sample, 0)
        return first.tobytes() + axis.counts.samples.tobytes()

    divisors = [plan.counted(axis).tobytes() for axis in plan.axes]
    return Geometry(plan.declared_shape, list(map(runs, plan.axes)), divisors)


def _differences(plans: list[Plan]) -> tuple[str, ...]:
    """Samples and divisors are compared between outputs of one shape."""
    found = set()
    for a, b in itertools.combinations(map(_geometry, plans), 2):
        comparable = Geometry._fields if a.shape == b.shape else ("shape",)
        found |= {part for part in comparable if getattr(a, part) != getattr(b, part)}
    return tuple(part for part in Geometry._fields if part in found)


def _cause(layer: Layer, ideal: Plan | PoolError, plan: Plan) -> str:
    if isinstance(ideal, PoolError):  # only a size rule gives an output where ideal has none
        return departure(_SIZE_RULES, plan)
    geometry = _geometry(plan)
    return departure(Causes(layer, ideal, plan, _geometry).needed(geometry.__eq__), plan)


def _value_notes(plans: list[Plan]) -> tuple[str, ...]:
    """Name the rules that can change values where the geometry is the same."""
    quantized = [plan for plan in plans if plan.layer.quant]
    concerned = {
        "rounding": quantized,
        "padding_fill": [plan for plan in quantized if _counts_shifted_padding(plan)],
        "empty_window": [p for p in plans if not all(p.counted(a).all() for a in p.axes)],
    }
    notes: list[str] = []
    for rule, affected in concerned.items():
        groups: dict[str, list[str]] = {}
        for plan in affected:
            groups.setdefault(describe(rule, plan.choices[rule]), []).append(plan.dialect.label)
        if len(groups) > 1:
            notes += (f"{rule} in {', '.join(names)}: {words}" for words, names in groups.items())
    return tuple(notes)


def _counts_shifted_padding(plan: Plan) -> bool:
    quant, padded = plan.layer.quant, any(axis.before or axis.after for axis in plan.axes)
    return bool(quant and quant.zero_point) and padded and plan.counts_padding
