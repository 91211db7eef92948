import numpy as np
import oracle
import pytest

import qpool_viz as qv


def with_rules(**rules):
    dialect = qv.DIALECTS["ideal"].replace(**rules)
    return lambda *case: qv.avg_pool(*case, dialect=dialect)


def with_settings(change):
    return lambda x, pool, *quants: qv.avg_pool(x, pool.replace(**change(pool)), *quants)


def with_tail(axis, lanes, of_input=False):
    """Truncate in the scalar loop that follows at least one whole vector."""

    def kernel(x, *rest):
        y, truncated = qv.avg_pool(x, *rest), with_rules(rounding="down")(x, *rest)
        length = (x if of_input else y).shape[axis]
        if length > lanes and length % lanes:
            np.moveaxis(y, axis, 0)[-1] = np.moveaxis(truncated, axis, 0)[-1]
        return y

    return kernel


def first_batch_only(x, *rest):
    return qv.avg_pool(np.broadcast_to(x[:1], x.shape), *rest)


def keeps_input_zero_point(x, pool, quant, out_quant):
    return qv.avg_pool(x, pool, quant, qv.Quant(out_quant.scale, quant.zero_point))


FAULTS = {
    "code 0": (with_rules(padding_fill="code_zero"), "fills padding with code 0"),
    "overhang filled": (with_rules(overhang_fill="zero_point"), "code for overhang"),
    "overhang split": (with_rules(overhang_side="split"), "splits the overhang"),
    "drop only if padded": (with_rules(ceil_last_window="drop_if_padded"), "only on a padded"),
    "ties up": (with_rules(rounding="half_up"), "ties upward"),
    "zero point first": (
        with_rules(rounding="half_even_zero_point_first"),
        "adds the zero point to",
    ),
    "wraps": (with_rules(overflow="wrap"), "wrap around"),
    "int16 sum": (with_rules(accumulator="int16"), "int16"),
    "out_quant ignored": (with_rules(ignores="out_quant"), "output quantization is ignored"),
    "flag ignored": (with_settings(lambda p: {"count_include_pad": True}), "count_include_pad"),
    "override ignored": (with_settings(lambda p: {"divisor_override": None}), "divisor_override"),
    "ends swapped": (
        with_settings(lambda p: {"padding": [q[::-1] for q in p.padding]}),
        "two ends",
    ),
    "first stride": (with_settings(lambda p: {"stride": p.stride[0]}), "first axis's stride"),
    "kh * kw": (with_rules(padding_counts="always", overhang_counts="with_padding"), "full kernel"),
    "short multiplier": (with_rules(rounding=qv.FixedPoint(10)), "2^10"),
    "dilation ignored": (with_settings(lambda p: {"dilation": 1}), "dilation is ignored"),
    "batch": (first_batch_only, None),
    "output zero point": (keeps_input_zero_point, "it is the input's"),
    "channels past 32": (with_tail(1, 32), None),
    "output row past 32": (with_tail(3, 32), None),
    "input row past 32": (with_tail(3, 32, of_input=True), None),
}


@pytest.mark.parametrize(
    ("dtype", "rank"), [("uint8", 2), ("int8", 1), ("int16", 3), ("float32", 2)]
)
def test_an_independent_kernel_passes(dtype, rank):
    report = qv.check(oracle.avg_pool, dtype=dtype, rank=rank)
    assert report.passed, report
    assert report.run > 300
    assert report.skipped == 0


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_and_named(name):
    kernel, cause = FAULTS[name]
    rank = 2 if name in ("first stride", "code 0") or "row" in name else 1
    report = qv.check(kernel, dtype="uint8" if name in ("code 0", "ties up") else "int8", rank=rank)
    small = report.counterexample
    assert not report
    case = small.x, small.pool, small.quant, small.out_quant
    assert np.array_equal(small.expected, qv.avg_pool(*case))
    assert small.got is None or np.array_equal(small.got, kernel(*case))
    assert not np.array_equal(small.got, small.expected)
    assert small.x.size <= (400 if "int16" in name else 33 * 4 if "past" in name else 4)
    if cause:
        [match] = report.diagnosis.matches
        assert cause in match.reason
        assert report.doubt == ""
    elif report.diagnosis.matches:
        assert report.doubt


@pytest.mark.parametrize(
    ("change", "dtype"),
    [
        ("pytorch-{}-28260", "uint8"),
        ("acl-{}-1319", "int8"),
        ("caffe2-{}-9458", "float32"),
        ("tvm-{}-1163", "float32"),
    ],
)
def test_the_kernels_before_the_upstream_changes_fail(change, dtype):
    def kernel(when):
        def run(*case):
            try:
                return qv.avg_pool(*case, dialect=change.format(when))
            except qv.PoolError as error:
                raise NotImplementedError from error

        return run

    assert qv.check(kernel("after"), dialect=change.format("after"), dtype=dtype)
    report = qv.check(kernel("before"), dialect=change.format("after"), dtype=dtype)
    assert change.format("before") in report.diagnosis.runtimes


def test_the_shapes_before_tvm_4738_fail():
    def kernel(x, pool, *_):
        y = qv.avg_pool(x, pool, dialect="tvm-after-4738")
        return np.resize(y, qv.output_shape(x.shape, pool, dialect="tvm-before-4738"))

    assert not qv.check(kernel, dialect="tvm-after-4738", dtype="float32", rank=3)


def test_skipping_some_passes_and_skipping_all_does_not():
    def no_ceil(x, pool, *quants):
        if pool.ceil_mode:
            raise NotImplementedError
        return qv.avg_pool(x, pool, *quants)

    def nothing(*_):
        raise NotImplementedError

    assert qv.check(no_ceil).passed
    assert qv.check(no_ceil).skipped > 100
    assert not qv.check(nothing).passed


@pytest.mark.parametrize("kernel", [lambda *_: 1 / 0, lambda *_: None, lambda x, *_: x.ravel()])
def test_an_exception_or_a_wrong_shape_fails(kernel):
    report = qv.check(kernel, rank=1)
    assert report.failed == report.run
    assert "Smallest counterexample" in repr(report)
    assert report.counterexample.figure().axes


def test_the_kernel_sees_its_layout_and_a_spelt_out_pool():
    sizes = []

    def kernel(x, pool, quant, out_quant):
        assert x.flags.c_contiguous
        assert np.shape(pool.padding) == (2, 2)
        assert np.shape([pool.kernel_size, pool.stride, pool.dilation]) == (3, 2)
        sizes.append(x.size)
        y = qv.avg_pool(x, pool, quant, out_quant, dialect="litert", layout="NHWC")
        x[...] = 0
        return y

    report = qv.check(kernel, dialect="litert", layout="NHWC")
    assert report
    assert sizes == sorted(sizes[: report.run]) + sorted(sizes[report.run :])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "int32"}, "Unknown dtype"),
        ({"kind": "min"}, "Unknown kind"),
        ({"tolerance": -1}, "tolerance"),
        ({"rank": 4}, "1, 2 or 3"),
        ({"layout": "NCW"}, "rank to 1"),
        ({"dialect": "openvino"}, "answers no case in uint8"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.check(qv.avg_pool, **options)


def test_a_second_bug_is_named():
    report = qv.check(with_rules(rounding="half_up", overflow="wrap"), rank=1)
    assert "ties upward" in report.diagnosis.matches[0].reason
    assert "second bug: the kernel lets the result wrap" in report.doubt


def test_a_bug_on_one_path_says_which():
    report = qv.check(with_rules(rounding=qv.When("ceil_mode", "down", "half_even")), rank=1)
    assert "downward" in report.diagnosis.matches[0].reason
    assert report.doubt == "The kernel does this only in cases with ceil_mode."


def test_a_random_kernel_gets_no_cause():
    rng = np.random.default_rng(0)
    report = qv.check(lambda *case: rng.integers(0, 256, qv.avg_pool(*case).shape), rank=1)
    assert report.diagnosis.matches == []


def test_a_counterexample_has_round_numbers():
    small = qv.check(with_rules(padding_fill="code_zero"), rank=1).counterexample
    assert {small.quant.scale, small.quant.zero_point, *small.x.flat} <= {0, 1, 2, 10, 100}


def test_a_tolerance_passes_a_sound_fixed_point_kernel_and_counts_its_errors():
    kernel, by_case = with_rules(rounding=qv.FixedPoint(31)), []

    def watched(*case):
        by_case.append((kernel(*case).astype(int) - qv.avg_pool(*case)).ravel())
        return kernel(*case)

    assert "A tolerance of 1 would accept" in repr(qv.check(kernel, rank=1))
    report = qv.check(watched, tolerance=1, rank=1)
    assert report.passed
    errors = np.concatenate(by_case[: report.run]).tolist()  # the large cases are not counted
    assert (report.too_high, report.too_low) == (errors.count(1), errors.count(-1))
    assert f"{errors.count(1):,} too high" in repr(report)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [({"padding_fill": "code_zero"}, "code 0"), ({"overhang_counts": "with_padding"}, "overhang")],
)
def test_a_tolerance_still_catches_structural_bugs(rules, cause):
    report = qv.check(with_rules(rounding=qv.FixedPoint(31), **rules), tolerance=1, rank=1)
    assert cause in report.diagnosis.matches[0].reason
    assert report.doubt == ""


@pytest.mark.parametrize("kind", ["max", "adaptive"])
@pytest.mark.parametrize(("dtype", "rank"), [("int8", 2), ("float32", 1), ("uint8", 3)])
def test_an_independent_kernel_of_another_kind_passes(kind, dtype, rank):
    report = qv.check(oracle.pool_any, kind=kind, dtype=dtype, rank=rank)
    assert report.passed, report
    assert report.run > 90


def zero_padded_max(x, pool, *quants):
    if pool.ceil_mode:
        raise NotImplementedError
    return qv.max_pool(np.pad(x, [(0, 0), (0, 0), *pool.padding]), pool.replace(padding=0), *quants)


def fixed_kernel(x, pool, *quants):
    stride = np.array(x.shape[2:]) // pool.output_size
    if not stride.all():
        raise NotImplementedError
    kernel = x.shape[2:] - (np.array(pool.output_size) - 1) * stride
    return qv.avg_pool(x, qv.Pool(kernel, stride), *quants)


@pytest.mark.parametrize(
    ("kind", "dtype", "kernel", "cause"),
    [
        ("max", "float32", zero_padded_max, "pads a max pool with real zero"),
        ("max", "int8", zero_padded_max, "pads a max pool with code 0"),
        ("max", "float32", lambda *case: qv.max_pool(*case).clip(0), "starts each maximum at 0"),
        ("adaptive", "uint8", fixed_kernel, "n - (m-1)*(n//m)"),
    ],
)
def test_bugs_of_the_other_kinds_are_named(kind, dtype, kernel, cause):
    report = qv.check(kernel, kind=kind, dtype=dtype)
    assert "counterexample" in report._repr_html_()
    assert "differ" in repr(report.diagnosis.explore())
    assert cause in report.diagnosis.matches[0].reason
    assert report.doubt == ""


def test_a_forgotten_layout_is_suggested():
    assert "pass layout=" in repr(qv.check(lambda *case: qv.avg_pool(*case, layout="NHWC")))


def test_lost_float_precision_fails():
    assert not qv.check(
        lambda x, pool, *_: qv.avg_pool(x.astype(np.float16), pool), dtype="float32"
    )
