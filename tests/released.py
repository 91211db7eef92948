"""Describe the public interface as data. `data/released-7ab7e68.json` holds that release's."""

import contextlib
import dataclasses
import hashlib
import inspect
import io
import json
import random
import re

import numpy as np
import oracle

import qpool_viz as qv
from qpool_viz.cli import main

X, POOL = [6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True)


def parameters(function):
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(arguments)
    return text.getvalue()


def flags(command):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", printed(command, "--help"))))


def scanned():
    import onnx.parser

    return qv.scan(
        onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (float[1, 1, 4, 4] x) => (float[?, ?, ?, ?] y) {
            y = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (x) }""")
    )


def objects():
    """Return one of each object that a program can hold."""
    comparison, diagnosis = (
        qv.compare(X, POOL),
        qv.diagnose([8, 9], [9], qv.Pool(2), qv.Quant(1, 8)),
    )
    report = qv.check(lambda x, *rest: qv.avg_pool(x, *rest) * 2, dtype="float32", rank=1)
    scan = scanned()
    return {
        "pool": POOL,
        "quant": qv.Quant(1, 0),
        "dialect": qv.DIALECTS["pytorch"],
        "when": qv.When("ceil_mode", "never", "never"),
        "lanes": qv.Lanes(8, "down", "down"),
        "trace": qv.trace(X, POOL, at=0),
        "comparison": comparison,
        "group": comparison.groups[0],
        "diagnosis": diagnosis,
        "match": diagnosis.matches[0],
        "experiment": diagnosis.experiment,
        "rewrite": qv.rewrite((4,), POOL, source="pytorch", target="openvino"),
        "report": report,
        "counterexample": report.counterexample,
        "scan": scan,
        "node": scan.nodes[0],
        "verdict": scan.nodes[0].runtimes[0],
        "grade": qv.grade("tour.last", 6),
        "explorer": qv.explore(),
        "atlas": qv.atlas(),
    }


def members(thing):
    """Map each public attribute to its parameters, or to None if it is no method."""
    import ipywidgets

    inherited = dir(ipywidgets.VBox()) if isinstance(thing, ipywidgets.VBox) else []
    found = {n: getattr(thing, n) for n in dir(thing) if n[0] != "_" and n not in inherited}
    return {n: parameters(value) if inspect.ismethod(value) else None for n, value in found.items()}


def rules_of(dialect):
    fields = (field.name for field in dataclasses.fields(dialect))
    return {name: repr(getattr(dialect, name)) for name in fields if name != "summary"}


def behaviour_digest(dialect):
    """Sum up a dialect's outputs and errors on seeded cases."""
    rng, digest = random.Random(0), hashlib.sha256()
    for dtype in ["uint8", "int8", "int16", "float64"] * 20:
        x, pool, *quants = oracle.random_case(rng, dtype)
        # NumPy may change its random streams, and Python's `random()` never does.
        values = [int(rng.random() * 256) for _ in range(x.size)]
        x = np.reshape(values, x.shape).astype(dtype) * (101 if dtype == "int16" else 1)
        if dtype == "float64":
            x.flat[0] = rng.choice([1, 2, np.nan, np.inf])
        try:
            y = qv.avg_pool(x, pool, *quants, dialect=dialect, layout="NC" + "DHW"[5 - x.ndim :])
            digest.update(json.dumps((y + 0).tolist()).encode())
        except qv.PoolError as error:
            digest.update(type(error).__name__.encode())
    return digest.hexdigest()[:12]


def variation(name):
    """Build the dialect that a name such as "rounding=down" or "when=global" stands for."""
    rule, _, choice = name.partition("=")
    rules = {"rounding": qv.When(choice, "down", "half_up")} if rule == "when" else {rule: choice}
    return qv.DIALECTS["ideal"].replace(**rules) if choice else qv.DIALECTS[name]
