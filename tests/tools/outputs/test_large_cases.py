"""Bugs that need the sizes or the values of a real network."""

import math
import shutil
import subprocess

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz.cli import main


def right(x, pool, *quants, **options):
    run = qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool
    return run(x, pool, *quants, layout="NC" + "DHW"[5 - x.ndim :], **options)


def index_wraps(axis, modulus):
    return lambda x, *rest: right(x.take(np.arange(x.shape[axis]) % modulus, axis), *rest)


def wrapped(array):
    return array.ravel()[np.arange(array.size).astype(np.uint16)].reshape(array.shape)


def wrong_image(nth):
    def kernel(x, *rest):
        x[nth : nth + 1] = x[:1]
        return right(x, *rest)

    return kernel


def global_pool_rounds(side, rounding):
    def kernel(x, *rest):
        y = right(x, *rest)
        if x.shape[2:] == (side, side) and y.shape[2:] == (1, 1):
            return right(x, *rest, dialect=qv.Dialect("shift", rounding=rounding))
        return y

    return kernel


def takes_as_equal(is_close):
    def kernel(x, pool, quant, out_quant):
        if is_close(quant.scale, out_quant.scale):
            out_quant = qv.Quant(quant.scale, out_quant.zero_point)
        return right(x, pool, quant, out_quant)

    return kernel


def starts_from(start):
    return lambda x, *rest: np.maximum(right(x, *rest), x.dtype.type(start))


FLOAT_MAX = {"dtype": "float32", "kind": "max"}
FAULTS = {
    "channel modulo 64": (index_wraps(1, 64), {}),
    "channel modulo 2048": (index_wraps(1, 2048), {"kind": "adaptive"}),
    "row modulo 256": (index_wraps(2, 256), {}),
    "column modulo 1024": (index_wraps(3, 1024), {"kind": "max"}),
    "depth modulo 256": (index_wraps(2, 256), {"rank": 3}),
    "16-bit input index": (lambda x, *rest: right(wrapped(x), *rest), {}),
    "16-bit output index": (lambda *case: wrapped(right(*case)), {"rank": 1, "dtype": "float32"}),
    "third image": (wrong_image(2), {}),
    "33rd image": (wrong_image(32), {"kind": "max"}),
    "8x8 truncates": (global_pool_rounds(8, "down"), {}),
    "16x16 sends ties up": (global_pool_rounds(16, "half_up"), {"kind": "adaptive"}),
    "scales within 0.001": (takes_as_equal(lambda a, b: abs(a - b) < 0.001), {"tolerance": 1}),
    "scales within 0.1%": (takes_as_equal(lambda a, b: abs(a / b - 1) < 0.001), {}),
    "scales within 1e-8": (takes_as_equal(lambda a, b: abs(a - b) < 1e-8), {"kind": "max"}),
    "starts from -10,000": (starts_from(-1e4), FLOAT_MAX),
    "starts from -1e38": (starts_from(-1e38), FLOAT_MAX),
    "float16 starts from -10,000": (starts_from(-1e4), FLOAT_MAX | {"dtype": "float16"}),
}
CAUSES = {
    "8x8 truncates": "down",
    "16x16 sends ties up": "ties upward",
    **{name: "it is the input's" for name in FAULTS if name.startswith("scales")},
}
SMALLEST = {
    "channel modulo 64": (1, 65, 1, 1),
    "row modulo 256": (1, 1, 257, 1),
    "third image": (3, 1, 1, 1),
    "8x8 truncates": (1, 1, 8, 8),
    "starts from -10,000": (1, 1, 1, 1),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bug_that_needs_a_real_network_is_caught(name):
    kernel, options = FAULTS[name]
    report = qv.check(kernel, **options)
    assert not report.passed
    assert "small cases pass" in str(report)
    example = report.counterexample
    assert example.x.shape == SMALLEST.get(name, example.x.shape)
    again = kernel(example.x.copy(), example.pool, example.quant, example.out_quant)
    assert not np.array_equal(again, example.expected)
    reasons = [match.reason for match in report.diagnosis.matches]
    assert CAUSES[name] in reasons[0] if name in CAUSES else reasons == []


def test_a_report_that_passes_says_how_large_its_cases_were():
    assert str(qv.check(right)).splitlines() == [
        "Passed: 729 cases run, 0 skipped.",
        "Not tested: clip.",
        "Largest case: 100,499 samples. Longest axes: N 35, C 2051, H 2055, W 2056. "
        "Also run: 55 large cases, 0 skipped.",
    ]


def test_skipped_cases_do_not_count_as_the_largest():
    def few_channels(x, *rest):
        if x.shape[1] > 40:
            raise NotImplementedError
        return right(x, *rest)

    report = qv.check(few_channels, kind="adaptive")
    assert report.passed
    assert " C 33, " in str(report)
    assert not str(report).endswith(" 0 skipped.")


def test_the_large_cases_come_last_and_only_if_the_rest_pass():
    sizes = []

    def recording(x, *rest, offset=0):
        sizes.append(x.size)
        return right(x, *rest) + offset

    report = qv.check(recording, dtype="float32", kind="max")
    assert max(sizes[: report.run]) < 10_000 < sizes[-1]
    sizes.clear()
    assert not qv.check(lambda *case: recording(*case, offset=1), dtype="float32", kind="max")
    assert max(sizes) < 10_000


def test_a_dialect_with_a_function_is_asked_again():
    rounding = {"by": math.floor}
    mine = qv.Dialect("mine", rounding=lambda mean: rounding["by"](mean))
    down = qv.Dialect("down", rounding="down")
    options = {"dialect": mine, "kind": "adaptive", "rank": 1}
    assert qv.check(lambda *case: right(*case, dialect=down), **options)
    rounding["by"] = math.ceil
    assert not qv.check(lambda *case: right(*case, dialect=down), **options)


def test_a_kernel_that_overwrites_its_input_spoils_no_later_check():
    def overwrites(x, *rest):
        y = right(x, *rest)
        x[...] = 0
        return y

    assert qv.check(overwrites, kind="adaptive", rank=1)
    assert not qv.check(lambda x, *rest: right(x * 0, *rest), kind="adaptive", rank=1)


C_KERNEL = """
#include "vectors.h"

static int kernel(qpool_layer *l, const qpool_value *in, qpool_value *out) {
    if (l->pad_before[0] || l->pad_after[0] || l->ceil_mode) return QPOOL_SKIPPED;
    for (int plane = 0; plane < l->batch * l->channels; plane++) {
        for (int i = 0; i < l->output_size[0]; i++, out++) {
            for (int k = 0; k < l->kernel_size[0]; k++) {
                INDEX at = plane * l->input_size[0] + i * l->stride[0] + k * l->dilation[0];
                if (k == 0 || in[at] > *out) *out = in[at];
            }
        }
    }
    return QPOOL_DONE;
}

int main(void) { qpool_run(kernel); return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("index", "flags", "words"),
    [
        ("uint16_t", [], "Write the vectors with --large"),
        ("uint16_t", ["--large"], "Most failures are in the cases aimed at: large image"),
        ("long", ["--large"], "Largest case: 66,500 samples."),
    ],
)
def test_vectors_have_the_large_cases_only_if_asked(tmp_path, capsys, index, flags, words):
    options = ["--kind", "max", "--dtype", "float32", "--rank", "1", *flags]
    header, lines, log = (tmp_path / name for name in ("vectors.h", "vectors.jsonl", "log"))
    main(["vectors", *options, "--format", "c", "-o", str(header)])
    main(["vectors", *options, "-o", str(lines)])
    (tmp_path / "main.c").write_text(C_KERNEL.replace("INDEX", index))
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    log.write_bytes(subprocess.check_output([tmp_path / "a.out"]))
    for vectors in header, lines:
        assert main(["check", str(vectors), str(log)]) == ("failures" in words)
        assert words in capsys.readouterr().out
