"""Find the pools of a PyTorch module, by watching the operators of one forward pass."""

import inspect
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from qpool_viz._core.errors import PoolError
from qpool_viz._core.pool import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.importing import Context, PoolNode

from .sizes import given_sizes, layout_of_reduction

_EXPORTED_OPSET = 20  # the default of torch.onnx.export
_POOL = re.compile(r"(?:_|quantized_)?(adaptive_)?(avg|max)_pool([123])d(?:_with_indices)?")
_REDUCTIONS: dict[str, AnyPool] = {"mean": AdaptivePool(1), "amax": MaxPool(1)}


def find_pools(module: Any, shapes: Mapping[str, Any]) -> list[PoolNode]:
    inputs, watcher = _inputs(module, shapes), _Watcher()
    with ExitStack() as undo:
        for name, part in module.named_modules():
            # In training mode, the pass would change a batch norm's statistics.
            undo.callback(setattr, part, "training", part.training)
            part.training = False
            if name and not isinstance(part, torch.jit.ScriptModule):
                undo.enter_context(part.register_forward_pre_hook(watcher.entering(name)))
                undo.enter_context(part.register_forward_hook(watcher.leaving))
        try:
            with torch.inference_mode(), watcher:  # in that mode, operators arrive undivided
                module(*inputs)
        except PoolError:
            raise
        except Exception as error:  # this is the user's own code
            raise PoolError(
                f"The module does not run on zeros of the shapes {dict(shapes)}: {error}"
            ) from error
    return watcher.nodes


def _inputs(module: Any, shapes: Mapping[str, Any]) -> list[Any]:
    """Make zeros for the arguments of `forward`: by name if the names fit, or else in order."""
    if not shapes:
        raise PoolError(
            "A torch.nn.Module does not know the size of its input. Give a shape for each "
            "argument of forward, as in shapes={'x': (1, 3, 224, 224)}."
        )
    is_scripted = isinstance(module, torch.jit.ScriptModule)
    names = [] if is_scripted else list(inspect.signature(module.forward).parameters)[: len(shapes)]
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.zeros(()))
    order = names if set(names) == set(shapes) else list(shapes)
    return [weight.new_zeros(given_sizes(name, shapes[name])) for name in order]


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[PoolNode] = []
        self._path: list[str] = []
        self._calls: Counter[str] = Counter()

    def entering(self, name: str) -> Any:
        return lambda *_: self._path.append(name)

    def leaving(self, *_: Any) -> None:
        self._path.pop()

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = operator._schema.name.partition("::")[2]
        result = operator(*args, **(kwargs or {}))
        if "pool" in op or op in _REDUCTIONS:
            defaults = {item.name: item.default_value for item in operator._schema.arguments}
            arguments = defaults | dict(zip(defaults, args, strict=False)) | (kwargs or {})
            if node := _read(op, args[0], arguments):
                name = self._path[-1] if self._path else op
                self._calls[name] += 1
                name += f" (call {self._calls[name]})" * (self._calls[name] > 1)
                source = str(operator), args[1:], kwargs or {}, args[0].dim() == len(node.layout)
                self.nodes.append(node.replace(name=name, source=source))
        return result


def _read(op: str, x: Any, arguments: dict[str, Any]) -> PoolNode | None:
    shape, pool, obstacle = tuple(x.shape), None, f"the operator {op} is not modelled"
    layout, is_global = f"NC{'DHW'[-max(1, x.dim() - 2) :]}", op in _REDUCTIONS
    if op in _REDUCTIONS:
        if not (found := layout_of_reduction(arguments.get("dim") or (), x.dim())):
            return None
        layout, pool = found, _REDUCTIONS[op]
    elif match := _POOL.fullmatch(op):
        adaptive, kind, rank = match[1], match[2], int(match[3])
        layout, shape = f"NC{'DHW'[-rank:]}", (1, *shape)[-rank - 2 :]
        if adaptive:
            sizes = arguments["output_size"]
            is_global = set(sizes) == {1}
            pool = AdaptivePool(sizes) if kind == "avg" else _adaptive_max(shape[2:], sizes)
            obstacle = "an adaptive max pool with uneven windows is not modelled"
        else:
            settings: Any = Pool if kind == "avg" else MaxPool
            given = {name: arguments[name] for name in vars(settings(1)) if name in arguments}
            kernel = list(given["kernel_size"])
            pool = settings(**given | {"kernel_size": kernel * (rank // len(kernel))})
    dtype, quant, context = str(x.dtype).removeprefix("torch."), None, Context()
    if x.is_quantized:  # an exporter puts such a pool between two quantizing pairs
        dtype, quant = dtype.removeprefix("q"), Quant(x.q_scale(), x.q_zero_point())
        context = Context(True, out_dtype=dtype, quantized_in_graph=True, dequantized_again=True)
    if "int" in dtype and not (quant and dtype in ("uint8", "int8")):
        pool, obstacle = None, f"values of type {x.dtype} are not modelled"
    node = PoolNode(
        op,
        "torch",
        op,
        shape if len(shape) == len(layout) else None,
        layout,
        pool,
        dtype,
        quant,
        quant,
        _EXPORTED_OPSET,
        is_global=is_global,
        keeps_axes=arguments.get("keepdim", True),
        context=context,
        obstacle="" if pool else obstacle,
    )
    return node.resized(node.spatial) if pool and is_global else node


def _adaptive_max(spatial: tuple[int, ...], sizes: list[int]) -> MaxPool | None:
    pairs = [divmod(size, parts) for size, parts in zip(spatial, sizes, strict=True)]
    return None if any(rest for _, rest in pairs) else MaxPool([kernel for kernel, _ in pairs])
