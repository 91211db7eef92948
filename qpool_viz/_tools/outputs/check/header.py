"""Write the cases as a C header, and read them back from the header of any release."""

import json
import math
import re
import zlib
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._engine.layer import Layout
from qpool_viz._tools.outputs.cases.rows import to_row
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Array, Quant

from .features import features_for
from .suite import Suite, Vector

OPTIONS = re.compile(r"qpool-viz options: (\{.*\})")
_C_TYPES = {"float32": "float", "float64": "double"}
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]?\d+)?")
_CASE = re.compile(r'"(?P<id>[\w-]+)"(?P<fields>[^"/]*)(?:/\*(?P<aim>[^*]*)\*/)?')


def checksum(vectors: Sequence[Vector]) -> str:
    """Sum up the cases, so that results are never judged against another set's answers."""
    rows = (to_row(vector.case) | {"dialect": ""} for vector in vectors)
    return f"{zlib.crc32(json.dumps(list(rows)).encode()):08x}"


def c_header(suite: Suite, vectors: list[Vector]) -> str:
    dtype = suite.dtype.name
    inputs, outputs = [v.case.x for v in vectors], [v.expected.output for v in vectors]
    starts = (np.cumsum([0, *(a.size for a in arrays[:-1])]) for arrays in (inputs, outputs))
    cases = [
        f'    {{"{vector.id}", {at}, {out_at}, {_c_layer(vector)}}}, /* {vector.case.aim} */'
        for vector, at, out_at in zip(vectors, *starts, strict=True)
    ]
    sizes = {a: f"output_size[{i}]" for i, a in enumerate(suite.layout.spatial_letters)}
    sizes |= {"N": "batch", "C": "channels"}
    template = Template((files(__package__) / "harness.h").read_text(encoding="utf-8"))
    return template.substitute(
        options=json.dumps(suite.options),
        checksum=checksum(vectors),
        type=_C_TYPES.get(dtype, f"{dtype}_t"),
        format={"float32": "%.9g", "float64": "%.17g"}.get(dtype, "%d"),
        printed="double" if dtype in _C_TYPES else "int",
        rank=suite.rank,
        layout=suite.layout.letters,
        shape=", ".join(f"layer.{sizes[letter]}" for letter in suite.layout.letters),
        axes=len(suite.layout.letters),
        input_room=_room(inputs, suite.layout.letters),
        output_room=_room(outputs, suite.layout.letters),
        inputs=_c_values(inputs),
        outputs=_c_values(outputs),
        cases="\n".join(cases),
    )


def _room(arrays: list[Array], letters: str) -> int:
    """A faulty kernel may go one step too far on each axis, and should not crash the harness."""
    extra = [letter not in "NC" for letter in letters]
    return max(int(np.add(array.shape, extra).prod()) for array in arrays) + 64


def _c_layer(vector: Vector) -> str:
    case, axes = vector.case, vector.expected.plan.axes
    layer, plain = case.layer, Quant(1.0, 0)
    # The settings are those of the case as given, even where the dialect ignores one.
    settings = (
        layer.settings if layer.kind != "adaptive" else [(a.size, 0, 0, 0, (0, 0)) for a in axes]
    )
    sizes, kernel, stride, dilation, padding = zip(*settings, strict=True)
    lists = sizes, [a.outputs for a in axes], kernel, stride, dilation, *zip(*padding, strict=True)
    fields: list[object] = [layer.layout.size("N"), layer.layout.size("C")]
    fields += ["{" + ", ".join(map(str, entries)) + "}" for entries in lists]
    fields += [int(layer.ceil_mode), int(layer.count_include_pad), layer.divisor_override or 0]
    for quant in (case.quant or plain, case.out_quant or plain):
        fields += [f"{np.float32(quant.scale)!s}f", quant.zero_point]
    return "{" + ", ".join(map(str, fields)) + "}"


def _c_values(arrays: list[Array]) -> str:
    values = np.concatenate([array.ravel() for array in arrays])
    suffix = "f" if values.dtype == np.float32 else ""
    words = ["NAN" if value == "nan" else value + suffix for value in values.astype(str)]
    return ",\n".join(",".join(words[at : at + 24]) for at in range(0, len(words), 24))


def read_header(text: str, options: dict[str, Any]) -> list[Vector]:
    """Read the header's own tables, since another release would make other cases."""
    tables = dict(re.findall(r"qpool_(inputs|cases)\[\]\s*=([^;]*);", text))
    inputs = np.array(_NUMBER.findall(tables["inputs"]), options["dtype"])
    vectors = []
    for row in _CASE.finditer(tables["cases"]):
        case = _read_case(_NUMBER.findall(row["fields"]), inputs, options)
        features = (name for name, has in features_for(case).items() if has(case))
        aim = (row["aim"] or next(features, "plain windows")).strip()
        vectors.append(Vector(case.replace(aim=aim), case.predict(), row["id"]))
    return vectors


def _read_case(fields: list[str], inputs: Array, options: dict[str, Any]) -> Case:
    """The fields are those of `qpool_case` in harness.h."""
    start, _, batch, channels, *per_axis, ceil_mode, counts, override = map(int, fields[:-4])
    sizes, outputs, kernel, stride, dilation, before, after = np.reshape(per_axis, (7, -1)).tolist()
    pool: AnyPool = AdaptivePool(outputs)
    if options["kind"] != "adaptive":
        padding = list(zip(before, after, strict=True))
        window: dict[str, Any] = {"dilation": dilation, "ceil_mode": bool(ceil_mode)}
        if options["kind"] == "max":
            pool = MaxPool(kernel, stride, padding, **window)
        else:
            window |= {"count_include_pad": bool(counts), "divisor_override": override or None}
            pool = Pool(kernel, stride, padding, **window)
    shape = Layout(options["layout"], ()).join(batch, channels, sizes)
    x = inputs[start : start + math.prod(shape)].reshape(shape)
    quant = out_quant = None
    if x.dtype.kind != "f":
        quant = Quant(float(np.float32(fields[-4])), int(fields[-3]))
        out_quant = Quant(float(np.float32(fields[-2])), int(fields[-1]))
    return Case.read(x, pool, quant, out_quant, options["dialect"], options["layout"])
