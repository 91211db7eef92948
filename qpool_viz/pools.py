"""The settings of the three kinds of pool."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from .errors import PoolError, flag, is_sequence, scalar, unknown, whole_number

__all__ = ["AdaptivePool", "MaxPool", "Pool"]

Pair = tuple[int, int]
Padding = int | str | tuple[int | Pair, ...]
Clip = tuple[float | None, float | None]
PADDING_MODES = ("valid", "same", "same_upper", "same_lower")
MAX_RANK = 3
_PER_AXIS = ("kernel_size", "stride", "dilation", "padding", "output_size")


class _Settings:
    def __repr__(self) -> str:
        plain = vars(type(self)(1))  # type: ignore[call-arg]
        shown = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name in ("kernel_size", "stride", "output_size") or value != plain[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def replace(self, **settings: Any) -> Self:
        """Return a copy with some settings changed, as in `pool.replace(ceil_mode=True)`.

        Args:
            **settings: New values, by the names that the constructor takes.
        """
        for name in settings.keys() - {field.name for field in dataclasses.fields(self)}:  # type: ignore[arg-type]
            raise unknown("setting", name, vars(self))
        return type(self)(**(vars(self) | settings))


@dataclass(frozen=True, init=False, repr=False)
class Pool(_Settings):
    """The settings of an average pool, with PyTorch's names and defaults.

    >>> Pool(2)                                    # the stride defaults to the kernel
    Pool(kernel_size=2, stride=2)
    >>> Pool((3, 2), 1, padding=[(0, 1), (1, 1)])  # per axis, as (before, after)
    Pool(kernel_size=(3, 2), stride=1, padding=((0, 1), (1, 1)))
    >>> Pool(3, 2, "SAME", count_include_pad=False)
    Pool(kernel_size=3, stride=2, padding='same_upper', count_include_pad=False)

    Args:
        kernel_size: The size of the window: an integer, or one for each spatial axis.
        stride: The step from one window to the next. The default is `kernel_size`.
        padding: The cells added at both ends of each axis. It may also be one `(before, after)`
            pair for each axis, `"valid"`, `"same"` (which is `"same_upper"`) or `"same_lower"`.
        dilation: The step from one cell of a window to the next.
        ceil_mode: Whether to keep a last window that only partly fits.
        count_include_pad: Whether padding counts in the divisor.
        divisor_override: One divisor for every window, in place of the count.
        clip: `(low, high)` in real values, to which the output is clamped. Either may be None.
            A fused ReLU6 is `(0, 6)`.
    """

    kernel_size: int | tuple[int, ...]
    stride: int | tuple[int, ...]
    padding: Padding
    dilation: int | tuple[int, ...]
    ceil_mode: bool
    count_include_pad: bool
    divisor_override: int | None
    clip: Clip | None = None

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
        clip: Sequence[float | None] | None = None,
    ) -> None:
        vars(self).update(
            _window(kernel_size, stride, padding, dilation, ceil_mode),
            count_include_pad=flag("count_include_pad", count_include_pad),
            divisor_override=_override(divisor_override),
            clip=_clip(clip),
        )

    @classmethod
    def from_torch(cls, module: Any) -> "Pool":
        """Read the settings of a PyTorch layer.

        Args:
            module: A `torch.nn.AvgPool1d`, `AvgPool2d` or `AvgPool3d`, which may be scripted.
        """
        return cls(**_torch_settings(cls, module, "AvgPool", "count_include_pad"))

    @classmethod
    def from_onnx(cls, node: Any) -> "Pool":
        """Read the settings of an ONNX node, whose defaults are stride 1 and uncounted padding.

        Args:
            node: An AveragePool or QLinearAveragePool `NodeProto`.
        """
        settings = _onnx_window(node, "AveragePool", "QLinearAveragePool")
        counts = any(item.name == "count_include_pad" and item.i for item in node.attribute)
        return cls(**settings, count_include_pad=counts)


@dataclass(frozen=True, init=False, repr=False)
class MaxPool(_Settings):
    """The settings of a max pool, for `max_pool`. Padding never wins.

    >>> MaxPool(3, stride=2, padding=1)
    MaxPool(kernel_size=3, stride=2, padding=1)

    Args:
        kernel_size: The size of the window: an integer, or one for each spatial axis.
        stride: The step from one window to the next. The default is `kernel_size`.
        padding: The cells added at both ends of each axis, in any form that `Pool` takes.
        dilation: The step from one cell of a window to the next.
        ceil_mode: Whether to keep a last window that only partly fits.
        clip: `(low, high)` in real values, to which the output is clamped. Either may be None.
    """

    kernel_size: int | tuple[int, ...]
    stride: int | tuple[int, ...]
    padding: Padding
    dilation: int | tuple[int, ...]
    ceil_mode: bool
    clip: Clip | None

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | str | Sequence[int | Sequence[int]] = 0,
        *,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        clip: Sequence[float | None] | None = None,
    ) -> None:
        window = _window(kernel_size, stride, padding, dilation, ceil_mode)
        vars(self).update(window, clip=_clip(clip))

    @classmethod
    def from_torch(cls, module: Any) -> "MaxPool":
        """Read the settings of a PyTorch layer.

        Args:
            module: A `torch.nn.MaxPool1d`, `MaxPool2d` or `MaxPool3d`, which may be scripted.
        """
        return cls(**_torch_settings(cls, module, "MaxPool", "ceil_mode", "dilation"))

    @classmethod
    def from_onnx(cls, node: Any) -> "MaxPool":
        """Read the settings of an ONNX node, whose default stride is 1.

        Args:
            node: A MaxPool `NodeProto`.
        """
        return cls(**_onnx_window(node, "MaxPool"))


@dataclass(frozen=True, init=False, repr=False)
class AdaptivePool(_Settings):
    """The settings of a pool that is told its output's size, for `avg_pool` or `max_pool`.

    >>> AdaptivePool(1)  # a global pool
    AdaptivePool(output_size=1)
    >>> AdaptivePool([7, None])
    AdaptivePool(output_size=(7, None))

    Args:
        output_size: An integer, or one for each spatial axis. None keeps an axis as it is.
    """

    output_size: int | tuple[int | None, ...] | None

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        def checked(size: Any) -> int | None:
            return None if size is None else whole_number("output_size", size, least=1)

        given: Any = output_size
        if is_sequence(given):
            sizes = tuple(map(checked, given))
            _check_length("output_size", sizes)
            vars(self).update(output_size=sizes)
        else:
            vars(self).update(output_size=checked(given))

    @classmethod
    def from_torch(cls, module: Any) -> "AdaptivePool":
        """Read the settings of a PyTorch layer.

        Args:
            module: A `torch.nn.AdaptiveAvgPool1d`, `AdaptiveAvgPool2d` or `AdaptiveAvgPool3d`.
        """
        return cls(**_torch_settings(cls, module, "AdaptiveAvgPool", "output_size"))

    @classmethod
    def from_onnx(cls, node: Any) -> "AdaptivePool":
        """Read an ONNX global average, which is the only adaptive pool that ONNX has.

        Args:
            node: A GlobalAveragePool or QLinearGlobalAveragePool `NodeProto`.
        """
        _check_op(node, "GlobalAveragePool", "QLinearGlobalAveragePool")
        return cls(1)


class AdaptiveMaxPool(AdaptivePool):
    """What `max_pool` makes of an `AdaptivePool`. Anywhere else, an `AdaptivePool` averages."""

    @classmethod
    def from_torch(cls, module: Any) -> "AdaptiveMaxPool":
        marks = "output_size", "return_indices"
        return cls(**_torch_settings(cls, module, "AdaptiveMaxPool", *marks))


AnyPool = Pool | MaxPool | AdaptivePool
POOL_KINDS: dict[str, Any] = {"average": Pool, "max": MaxPool, "adaptive": AdaptivePool}
_TORCH_POOLS = "torch.nn.modules.pooling"
_TORCH_KINDS: dict[str, Any] = {
    "AvgPool": Pool,
    "MaxPool": MaxPool,
    "AdaptiveAvgPool": AdaptivePool,
    "AdaptiveMaxPool": AdaptiveMaxPool,
}


def kind_of(pool: AnyPool) -> str:
    if isinstance(pool, AdaptiveMaxPool):
        return "max"
    return next(kind for kind, settings in POOL_KINDS.items() if isinstance(pool, settings))


def settings_of(pool: AnyPool) -> dict[str, Any]:
    """Return a pool's arguments for JSON. `clip` is there only if set, as vector format 1 needs."""
    return {name: value for name, value in vars(pool).items() if name != "clip" or value}


def per_axis(pool: AnyPool, rank: int) -> list[tuple[Any, ...]]:
    """List kernel, stride, dilation and padding, or the output size, with one entry per axis."""
    values = [vars(pool)[name] for name in _PER_AXIS if name in vars(pool)]
    return [v * (rank // len(v)) if isinstance(v, tuple) else (v,) * rank for v in values]


def differing_settings(first: AnyPool, second: AnyPool, rank: int) -> list[str]:
    """Name the settings in which two pools of one kind differ. 3 and (3, 3) are the same."""

    def spelled_out(pool: AnyPool) -> dict[str, Any]:
        names = [name for name in _PER_AXIS if name in vars(pool)]
        settings = vars(pool) | dict(zip(names, per_axis(pool, rank), strict=True))
        if "padding" in settings:
            settings["padding"] = [(p, p) if isinstance(p, int) else p for p in settings["padding"]]
        return settings

    ours, theirs = spelled_out(first), spelled_out(second)
    return [name for name in ours if ours[name] != theirs[name]]


def read_pool(pool: object) -> tuple[AnyPool, int | None]:
    """Take settings or a PyTorch layer. A layer also fixes the number of spatial axes."""
    if isinstance(pool, AnyPool):
        return pool, None
    for name in _class_names(pool):
        kind = _TORCH_KINDS.get(name[:-2])
        if kind and name[-2:] in ("1d", "2d", "3d"):
            return kind.from_torch(pool), int(name[-2])
    raise PoolError(
        "pool must be a Pool, a MaxPool or an AdaptivePool, such as qv.Pool(3, stride=2), or "
        f"PyTorch's AvgPool, MaxPool or their Adaptive forms; got {pool!r:.80}."
    )


def _class_names(module: object) -> list[str]:
    """List a layer's class and its bases. A scripted layer keeps only the name of its own."""
    return [getattr(module, "original_name", ""), *(c.__name__ for c in type(module).__mro__)]


def check_rank(pool: AnyPool | dict[str, Any], rank: int, source: str) -> None:
    settings = pool if isinstance(pool, dict) else vars(pool)
    padding = settings.get("padding")
    if isinstance(padding, tuple) and len(padding) == 2 * rank:
        _refuse_flat(padding)
    for name in _PER_AXIS:
        value = settings.get(name)
        if isinstance(value, tuple) and len(value) != rank and not _repeats(name, value):
            raise PoolError(
                f"{name}={value} is for {len(value)}-D pooling, but {source} {rank} spatial "
                f"{'axis' if rank == 1 else 'axes'}. Give one entry per axis, or state layout=, "
                f"such as {'C' + 'DHW'[-len(value) :]!r} for an input with no batch axis."
            )


def _repeats(name: str, value: tuple[Any, ...]) -> bool:
    """As in PyTorch, a single number in a list stands for every axis. A kernel states the rank."""
    is_single = len(value) == 1 and isinstance(value[0], int)
    return is_single and name in ("stride", "dilation", "padding")


def _window(kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: Any) -> dict[str, Any]:
    kernel = _sizes("kernel_size", kernel)
    is_unset = stride is None or (is_sequence(stride) and len(stride) == 0)
    stride = kernel if is_unset else _sizes("stride", stride)
    if isinstance(kernel, tuple) and isinstance(stride, tuple) and len(kernel) == 1:
        kernel *= len(stride)
    settings = {
        "kernel_size": kernel,
        "stride": stride,
        "padding": _padding(padding),
        "dilation": _sizes("dilation", dilation),
        "ceil_mode": flag("ceil_mode", ceil),
    }
    for name in _PER_AXIS:
        value = settings.get(name)
        if isinstance(value, tuple) and not _repeats(name, value):
            check_rank(settings, len(value), "the other settings have")
            break
    return settings


def _torch_settings(kind: Any, module: Any, family: str, *marks: str) -> dict[str, Any]:
    is_adaptive_max = hasattr(module, "output_size") and hasattr(module, "return_indices")
    is_other_kind = is_adaptive_max and kind is not AdaptiveMaxPool
    if not all(hasattr(module, m) for m in marks) or isinstance(module, type) or is_other_kind:
        raise PoolError(
            f"Expected a torch.nn.{family}1d, {family}2d or {family}3d, got {module!r:.80}."
        )
    if _has_own_forward(module):
        raise PoolError(
            f"{module!r:.80} has a forward of its own, which may pad or pool in any way. Pass the "
            "settings that it really uses, such as qv.Pool(3, 2, padding='same'), or let qv.scan "
            "find them by running it."
        )
    if getattr(module, "_forward_pre_hooks", None) or getattr(module, "_forward_hooks", None):
        raise PoolError(
            f"{module!r:.80} has a hook, which may change its input or its output. Remove it if it "
            "only records them. Otherwise pass the settings that the layer really uses, such as "
            "qv.Pool(3, 2, padding='same')."
        )
    settings = {name: getattr(module, name) for name in vars(kind(1)) if hasattr(module, name)}
    # Only the class knows the rank. Without it, an unbatched volume would be pooled as NCHW.
    rank = next(
        (int(name[-2]) for name in _class_names(module) if name[-2:] in ("1d", "2d", "3d")), None
    )
    name = next(iter(settings))
    size = settings[name]
    if rank and is_sequence(size) and len(size) == 1:
        settings[name] = tuple(size) * rank
    elif rank in (1, 3) and not is_sequence(size):
        settings[name] = (size,) * rank
    return settings


def _has_own_forward(module: Any) -> bool:
    """Say whether a layer runs other code than PyTorch's, as the common "SAME" subclasses do."""
    if hasattr(module, "original_name"):  # a scripted layer's graph takes the layer first
        return _TORCH_POOLS not in str(next(module.graph.inputs()).type())
    owners = [c for c in type(module).__mro__ if vars(c).keys() & {"forward", "__call__"}]
    is_replaced = "forward" in vars(module)
    return is_replaced or any(not c.__module__.startswith("torch.nn.") for c in owners)


def _check_op(node: Any, *names: str) -> None:
    op = getattr(node, "op_type", type(node).__name__)
    if op not in names:
        raise PoolError(f"Expected an ONNX {' or '.join(names)} node, got {op!r}.")


def _onnx_window(node: Any, *names: str) -> dict[str, Any]:
    _check_op(node, *names)
    lists = {item.name: list(item.ints) for item in node.attribute}
    mode = next((item.s for item in node.attribute if item.name == "auto_pad"), b"")
    kernel = lists.get("kernel_shape")
    if not kernel:
        raise PoolError(f"The node {node.name!r} has no kernel_shape.")
    rank = len(kernel)
    pads = lists.get("pads") or [0] * 2 * rank
    if len(pads) != 2 * rank:
        raise PoolError(f"The node {node.name!r} needs {2 * rank} pads, got {pads}.")
    for name in ("strides", "dilations"):
        if len(lists.get(name) or kernel) != rank:
            raise PoolError(f"The node {node.name!r} needs {rank} {name}, got {lists[name]}.")
    explicit = [(pads[axis], pads[axis + rank]) for axis in range(rank)]
    return {
        "kernel_size": kernel,
        "stride": lists.get("strides") or 1,
        "padding": explicit if mode in (b"", b"NOTSET") else mode.decode(errors="replace"),
        "dilation": lists.get("dilations") or 1,
        "ceil_mode": any(item.name == "ceil_mode" and item.i for item in node.attribute),
    }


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


def _clip(value: Any) -> Clip | None:
    if value is None:
        return None
    bounds = [scalar(bound) for bound in value] if is_sequence(value) else []
    is_number = [isinstance(b, numbers.Real) and not isinstance(b, bool) and b == b for b in bounds]
    if len(bounds) != 2 or not all(n or b is None for n, b in zip(is_number, bounds, strict=True)):
        raise PoolError(
            f"clip must be (low, high), each a number or None, such as (0, 6); got {value!r:.80}."
        )
    low = None if bounds[0] in (None, -math.inf) else bounds[0]
    high = None if bounds[1] in (None, math.inf) else bounds[1]
    if low is not None and high is not None and low > high:
        raise PoolError(f"clip is (low, high), but {low} is above {high}. Swap them.")
    return None if low is None and high is None else (low, high)
