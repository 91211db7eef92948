"""The settings of an average pool."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .errors import PoolError, unknown
from .inputs import flag, is_sequence, whole_number

Pair = tuple[int, int]
Padding = int | str | tuple[int | Pair, ...]
PADDING_MODES = ("valid", "same", "same_upper", "same_lower")
MAX_RANK = 3
_PER_AXIS = ("kernel_size", "stride", "dilation", "padding")


@dataclass(frozen=True, init=False, repr=False)
class Pool:
    """The settings of an average pool, with PyTorch's names and defaults.

    >>> Pool(2)                                    # the stride defaults to the kernel
    Pool(kernel_size=2, stride=2)
    >>> Pool((3, 2), 1, padding=[(0, 1), (1, 1)])  # per axis, as (before, after)
    Pool(kernel_size=(3, 2), stride=1, padding=((0, 1), (1, 1)))
    >>> Pool(3, 2, "SAME", count_include_pad=False)
    Pool(kernel_size=3, stride=2, padding='same_upper', count_include_pad=False)

    `kernel_size`, `stride` and `dilation` are an integer or one per axis. `padding` may also be
    `(before, after)` pairs, `"valid"`, `"same"` (which is `"same_upper"`) or `"same_lower"`.
    """

    kernel_size: int | tuple[int, ...]
    stride: int | tuple[int, ...]
    padding: Padding
    dilation: int | tuple[int, ...]
    ceil_mode: bool
    count_include_pad: bool
    divisor_override: int | None

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | str | Sequence[int | Sequence[int]] = 0,
        *,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        vars(self).update(
            kernel_size=_sizes("kernel_size", kernel_size),
            stride=_sizes("stride", kernel_size if stride is None else stride),
            padding=_padding(padding),
            dilation=_sizes("dilation", dilation),
            ceil_mode=flag("ceil_mode", ceil_mode),
            count_include_pad=flag("count_include_pad", count_include_pad),
            divisor_override=_override(divisor_override),
        )
        lists = [value for name in _PER_AXIS if isinstance(value := getattr(self, name), tuple)]
        if lists:
            check_rank(self, len(lists[0]), "the other settings have")

    def __repr__(self) -> str:
        plain = vars(Pool(1))
        shown = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name in ("kernel_size", "stride") or value != plain[name]
        ]
        return f"Pool({', '.join(shown)})"

    def replace(self, **settings: Any) -> "Pool":
        """Return a copy with some settings changed: `pool.replace(ceil_mode=True)`."""
        for name in settings.keys() - vars(self).keys():
            raise unknown("setting", name, vars(self))
        return dataclasses.replace(self, **settings)

    @classmethod
    def from_torch(cls, module: Any) -> "Pool":
        """Read a `torch.nn.AvgPool1d`, `AvgPool2d` or `AvgPool3d`."""
        if not hasattr(module, "count_include_pad") or isinstance(module, type):
            raise PoolError(
                f"Expected a torch.nn.AvgPool1d, AvgPool2d or AvgPool3d, got {module!r:.80}."
            )
        settings = {name: getattr(module, name) for name in vars(cls(1)) if hasattr(module, name)}
        if type(module).__name__.endswith("3d") and not is_sequence(module.kernel_size):
            # Otherwise an unbatched volume would be pooled as NCHW.
            settings["kernel_size"] = (module.kernel_size,) * 3
        return cls(**settings)

    @classmethod
    def from_onnx(cls, node: Any) -> "Pool":
        """Read an AveragePool or QLinearAveragePool node.

        ONNX's defaults apply: stride 1, and padding left out of the divisor.
        """
        op = getattr(node, "op_type", type(node).__name__)
        if op not in ("AveragePool", "QLinearAveragePool"):
            raise PoolError(f"Expected an AveragePool or QLinearAveragePool node, got {op!r}.")
        lists = {item.name: list(item.ints) for item in node.attribute}
        flags = {item.name: bool(item.i) for item in node.attribute}
        mode = next((item.s for item in node.attribute if item.name == "auto_pad"), b"")
        kernel = lists.get("kernel_shape")
        if not kernel:
            raise PoolError(f"The node {node.name!r} has no kernel_shape.")
        rank = len(kernel)
        pads = lists.get("pads") or [0] * 2 * rank
        if len(pads) != 2 * rank:
            raise PoolError(f"The node {node.name!r} needs {2 * rank} pads, got {pads}.")
        explicit = [(pads[axis], pads[axis + rank]) for axis in range(rank)]
        return cls(
            kernel,
            lists.get("strides") or 1,
            explicit if mode in (b"", b"NOTSET") else mode.decode(errors="replace"),
            dilation=lists.get("dilations") or 1,
            ceil_mode=flags.get("ceil_mode", False),
            count_include_pad=flags.get("count_include_pad", False),
        )


def per_axis(pool: Pool, rank: int) -> tuple[tuple[Any, ...], ...]:
    """Spell out kernel, stride, dilation and padding, with one entry per axis in each."""
    values = (getattr(pool, name) for name in _PER_AXIS)
    return tuple(value if isinstance(value, tuple) else (value,) * rank for value in values)


def check_rank(pool: Pool, rank: int, source: str) -> None:
    padding = pool.padding
    if isinstance(padding, tuple) and len(padding) == 2 * rank:
        _refuse_flat(padding)
    for name in _PER_AXIS:
        value = getattr(pool, name)
        if isinstance(value, tuple) and len(value) != rank:
            raise PoolError(
                f"{name}={value} is for {len(value)}-D pooling, but {source} {rank} spatial "
                f"{'axis' if rank == 1 else 'axes'}. Give one entry per axis, or state layout=."
            )


def _refuse_flat(padding: tuple[int | Pair, ...]) -> None:
    if all(isinstance(entry, int) for entry in padding):
        half = len(padding) // 2
        pairs = list(zip(padding[:half], padding[half:], strict=True))
        raise PoolError(
            f"padding={list(padding)} is a flat list, which ONNX, Caffe2 and F.pad order "
            f"differently. Give one (before, after) pair per axis: in ONNX's order, {pairs}."
        )


def _check_length(name: str, entries: tuple[Any, ...]) -> None:
    if not 1 <= len(entries) <= MAX_RANK:
        raise PoolError(f"{name} needs one entry for each of 1 to 3 spatial axes, got {entries}.")


def _sizes(name: str, value: Any) -> int | tuple[int, ...]:
    if not is_sequence(value):
        return whole_number(name, value, least=1)
    sizes = tuple(whole_number(name, entry, least=1) for entry in value)
    _check_length(name, sizes)
    return sizes


def _padding(value: Any) -> Padding:
    if isinstance(value, str):
        mode = value.strip().lower()
        if mode not in PADDING_MODES:
            raise unknown("padding", value, PADDING_MODES)
        return "same_upper" if mode == "same" else mode
    if not is_sequence(value):
        return whole_number("padding", value, least=0)
    entries = tuple(_axis_padding(entry) for entry in value)
    if len(entries) in (4, 6):
        _refuse_flat(entries)
    _check_length("padding", entries)
    return entries


def _axis_padding(entry: Any) -> int | Pair:
    if not is_sequence(entry):
        return whole_number("padding", entry, least=0)
    if len(entry) != 2:
        raise PoolError(f"The padding of an axis is a (before, after) pair, got {entry!r}.")
    return whole_number("padding", entry[0], least=0), whole_number("padding", entry[1], least=0)


def _override(value: object) -> int | None:
    if value is None:
        return None
    divisor = whole_number("divisor_override", value)
    if not 0 < abs(divisor) < 2**63:
        raise PoolError(
            f"divisor_override must be a non-zero 64-bit integer, or None, got {divisor}."
        )
    return divisor
