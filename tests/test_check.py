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
    "overhang counted": (with_rules(overhang_counts="with_padding"), "counts overhang"),
    "overhang filled": (with_rules(overhang_fill="zero_point"), "code for overhang"),
    "overhang split": (with_rules(overhang_side="split"), "splits the overhang"),
    "no drop": (with_rules(ceil_last_window="keep"), "keeps a last ceil window"),
    "drop only if padded": (with_rules(ceil_last_window="drop_if_padded"), "only on a padded"),
    "ties up": (with_rules(rounding="half_up"), "ties upward"),
    "ties away": (with_rules(rounding="half_away"), "ties away from zero"),
    "zero point first": (
        with_rules(rounding="half_even_zero_point_first"),
        "adds the zero point to",
    ),
    "wraps": (with_rules(overflow="wrap"), "wrap around"),
    "int16 sum": (with_rules(accumulator="int16"), "int16"),
    "centred int16 sum": (with_rules(accumulator="int16_centred"), "int16"),
    "out_quant ignored": (with_rules(ignores="out_quant"), "output quantization is ignored"),
    "flag ignored": (with_settings(lambda p: {"count_include_pad": True}), "count_include_pad"),
    "override ignored": (with_settings(lambda p: {"divisor_override": None}), "divisor_override"),
    "ends swapped": (
        with_settings(lambda p: {"padding": [q[::-1] for q in p.padding]}),
        "two ends",
    ),
    "axes swapped": (with_settings(lambda p: {"padding": p.padding[::-1]}), None),
    "dilation ignored": (with_settings(lambda p: {"dilation": 1}), "dilation is ignored"),
    "batch": (first_batch_only, None),
    "output zero point": (keeps_input_zero_point, None),
    **{f"channels past {n}": (with_tail(1, n), None) for n in (8, 16, 32)},
    **{f"output row past {n}": (with_tail(3, n), None) for n in (8, 16, 32)},
    **{f"input row past {n}": (with_tail(3, n, of_input=True), None) for n in (8, 16, 32)},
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
    report = qv.check(kernel, dtype="uint8" if len(name) % 2 else "int8")
    small = report.counterexample
    assert not report
    case = small.x, small.pool, small.quant, small.out_quant
    assert np.array_equal(small.expected, qv.avg_pool(*case))
    assert small.got is None or np.array_equal(small.got, kernel(*case))
    assert not np.array_equal(small.got, small.expected)
    assert small.x.size <= (400 if "int16" in name else 33 * 4 if "past" in name else 4)
    if cause:
        assert cause in report.diagnosis.matches[0].reason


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
    report = qv.check(kernel)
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

    assert qv.check(kernel, dialect="litert", layout="NHWC")
    assert sizes == sorted(sizes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "int32"}, "Unknown dtype"),
        ({"rank": 4}, "1, 2 or 3"),
        ({"layout": "NCW"}, "rank to 1"),
        ({"dialect": "openvino"}, "answers no case in uint8"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.check(qv.avg_pool, **options)


def test_a_diagnosis_that_other_answers_contradict_is_doubted():
    def first_stride_everywhere(pool):
        return {"stride": pool.stride[0]}

    assert qv.check(with_rules(rounding="half_up")).doubt == ""
    assert "narrower" in qv.check(with_settings(first_stride_everywhere)).doubt
    assert "second bug" in qv.check(with_rules(rounding="half_up", overflow="wrap")).doubt


def test_a_forgotten_layout_is_suggested():
    assert "pass layout=" in repr(qv.check(lambda *case: qv.avg_pool(*case, layout="NHWC")))


def test_lost_float_precision_fails():
    assert not qv.check(
        lambda x, pool, *_: qv.avg_pool(x.astype(np.float16), pool), dtype="float32"
    )
