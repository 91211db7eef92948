"""Find the pools of a PyTorch module, by watching the operators of one forward pass."""

import copy
import inspect
import re
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from qpool_viz.errors import PoolError, unknown
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Quant

from .node import Context, PoolNode
from .reading import given_sizes, layout_of_reduction

_EXPORTED_OPSET = 20  # the default of torch.onnx.export
_POOL = re.compile(r"(?:_|quantized_)?(adaptive_)?(avg|max)_pool([123])d(?:_with_indices)?")
_REDUCTIONS: dict[str, AnyPool] = {"mean": AdaptivePool(1), "amax": MaxPool(1)}
# These give Python a tensor's value, as a number or as the size of their result.
_READS_VALUES = re.compile(
    r"is_nonzero|item|_local_scalar_dense|equal|allclose|nonzero\w*|argwhere|masked_select|_?unique\w*"
)


def find_pools(module: Any, shapes: Mapping[str, Any]) -> list[PoolNode]:
    module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
    args, kwargs = _inputs(module, shapes)
    watcher = _Watcher((args, kwargs))
    with ExitStack() as undo:
        module = _with_copied_state(module, undo)
        for name, part in module.named_modules():
            if hasattr(part, "training"):  # frozen TorchScript has no mode
                part.training = False
            if name and not isinstance(part, torch.jit.ScriptModule):
                undo.enter_context(part.register_forward_pre_hook(watcher.entering(name)))
                undo.enter_context(part.register_forward_hook(watcher.leaving))
        undo.enter_context(torch.random.fork_rng(devices=[]))
        # Otherwise the compiler would give up on the code that it meets here, for good.
        undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(_Conversions(watcher))
        undo.enter_context(torch.jit.optimized_execution(False))
        try:
            # Below autograd, operators arrive undivided. So they do in inference mode, but a
            # tensor that is cached there cannot be used in training.
            with torch.no_grad(), torch._C._AutoDispatchBelowAutograd(), watcher:
                module(*args, **kwargs)
        except PoolError:
            raise
        except Exception as error:  # this is the user's own code
            raise PoolError(
                f"The module does not run on zeros of the shapes {dict(shapes)}: {error}"
            ) from error
    return [*watcher.nodes, *watcher.skipped(module)]


def _with_copied_state(module: Any, undo: ExitStack) -> Any:
    """Give each part copies of its attributes, until `undo` puts the originals back.

    A copy of the whole module would not do, since its closures would still call the original.
    """
    parts = [part for part in module.modules() if not isinstance(part, torch.jit.ScriptModule)]
    memo = {id(part): part for part in parts}
    for part in parts:
        state = vars(part)
        undo.callback(object.__setattr__, part, "__class__", type(part))  # a lazy one changes it
        undo.callback(object.__setattr__, part, "__dict__", state)
        object.__setattr__(part, "__dict__", _copied(state, memo))
    return _copied(module, memo)


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """Copy a value, sharing only what cannot be copied, such as a lock or a computed tensor."""
    if type(value) in (dict, OrderedDict, list) and id(value) not in memo:
        memo[id(value)] = twin = value.copy()
        for key in range(len(value)) if isinstance(value, list) else value:
            twin[key] = _copied(value[key], memo)
    if isinstance(value, torch.nn.UninitializedBuffer):  # which deepcopy refuses
        return type(value)(device=value.device, dtype=value.dtype)
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # each type refuses in its own way
        memo[id(value)] = value
        return value


def _inputs(module: Any, shapes: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Make zeros for the arguments of `forward`: by name if the names fit, or else in order."""
    if not shapes:
        raise PoolError(
            "A torch.nn.Module does not know the size of its input. Give a shape for each "
            "argument of forward, as in shapes={'x': (1, 3, 224, 224)}."
        )
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.zeros(()))
    zeros = {
        name: torch.zeros(given_sizes(name, shape), dtype=weight.dtype, device=weight.device)
        for name, shape in shapes.items()
    }
    names, takes_any_name = _argument_names(module)
    if set(first := names[: len(zeros)]) == set(zeros):
        return [zeros[name] for name in first], {}
    strangers = [name for name in zeros if name not in names]
    if not strangers or (takes_any_name and len(zeros) > 1 and set(names[:1]) <= set(zeros)):
        return [], zeros
    if any(name in names and names.index(name) != at for at, name in enumerate(zeros)):
        raise unknown("argument of forward", strangers[0], map(repr, names))
    return list(zeros.values()), {}


def _argument_names(module: Any) -> tuple[list[str], bool]:
    """List the named arguments of `forward`, and say whether it takes others by keyword."""
    if schema := getattr(module.forward, "schema", None):  # TorchScript
        return [argument.name for argument in schema.arguments[1:]], False
    signature = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in signature if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return names, any(p.kind == p.VAR_KEYWORD for p in signature)


def _memory(values: Any) -> list[Any]:
    """List the storage of each tensor among some values. A tensor shares it with its views."""
    tensors = (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))
    return [x.untyped_storage() if torch._C._has_storage(x) else x for x in tensors]


def _takes_mask(op: str, args: Any) -> bool:
    """Whether an operator gives one result for each true value of a tensor."""
    if op == "index":
        return any(getattr(index, "dtype", None) is torch.bool for index in args[1])
    return op == "where" and len(args) == 1


class _Conversions(TorchFunctionMode):  # type: ignore[misc]
    """Tell the watcher when a tensor becomes a list or an array, which takes no operator."""

    def __init__(self, watcher: "_Watcher") -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("tolist", "numpy", "__array__"):
            self._watcher.note_reading(args)
        return function(*args, **(kwargs or {}))


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, inputs: Any) -> None:
        super().__init__()
        self.nodes: list[PoolNode] = []
        self._path: list[str] = []
        self._calls: Counter[str] = Counter()
        # The memory whose values can change between runs, unlike that of a weight or a scale.
        self._varying = WeakIdKeyDictionary(dict.fromkeys(_memory(inputs)))
        self._reads_values = self._may_branch = False

    def note_reading(self, values: Any) -> None:
        self._reads_values = True
        self._may_branch |= self._vary(values)

    def _vary(self, values: Any) -> bool:
        return any(memory in self._varying for memory in _memory(values))

    def skipped(self, module: Any) -> list[PoolNode]:
        """List the pools that other values might have reached, or else the module itself."""
        obstacle = "it does not run on zeros, and the module may branch on its input's values"
        parts = {
            name: part
            for name, part in (module.named_modules() if self._reads_values else ())
            if type(part).__module__ == "torch.nn.modules.pooling" and name not in self._calls
        }
        if self._may_branch and not parts:
            parts = {"forward": module}
            obstacle = (
                "it may branch on its input's values, and so run pools that zeros do not reach"
            )
        return [
            PoolNode(
                name, "torch", type(part).__name__, None, "NCHW", None, None, obstacle=obstacle
            )
            for name, part in parts.items()
        ]

    def _both_branches(self, operator: Any, args: Any) -> Any:
        if operator.name() != "cond":
            raise PoolError(f"Cannot look inside {operator.name()}. Export the module to ONNX.")
        condition, if_true, if_false, operands = args
        with self, torch._C._AutoDispatchBelowAutograd():
            results = if_true(*operands), if_false(*operands)
        return results[not condition]

    def entering(self, name: str) -> Any:
        return lambda *_: self._path.append(name)

    def leaving(self, *_: Any) -> None:
        self._path.pop()

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(operator, torch._ops.HigherOrderOperator):
            return self._both_branches(operator, args)
        op = operator._schema.name.partition("::")[2]
        if _READS_VALUES.fullmatch(op) or _takes_mask(op, args):
            self.note_reading(args[1] if op == "index" else args)
        result = operator(*args, **(kwargs or {}))
        if self._vary((args, kwargs)) or torch.Tag.nondeterministic_seeded in operator.tags:
            self._varying.update(dict.fromkeys(_memory(result)))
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
