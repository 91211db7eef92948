"""Every bug that `diagnose` knows, planted in one code path of a kernel, fails some case."""

import itertools

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._tools.outputs.check.features import features_for
from qpool_viz._tools.outputs.check.suite import Outcome, make_suite
from qpool_viz._tools.outputs.diagnose.suspects import known_suspects
from qpool_viz._tools.outputs.diagnose.theory import predict

PATHS = {
    "8 or more channels": lambda layer: layer.layout.size("C") >= 8,
    "32 or more channels": lambda layer: layer.layout.size("C") >= 32,
    "a multiple of 16 channels": lambda layer: layer.layout.size("C") % 16 == 0,
    "a batch": lambda layer: layer.layout.size("N") > 1,
    "a long row": lambda layer: layer.axes[-1].outputs >= 32,
}


def known_bugs(kind, dtype, rank):
    """List the suspects of layers that have, between them, every feature that a case can have."""
    uneven = [(1, 2)] * rank if rank == 1 else [(1, 2), (0, 1), (1, 1)][:rank]
    window = {"kernel_size": (4, 3, 2)[:rank], "stride": (3, 2, 2)[:rank], "padding": uneven}
    sliding = qv.MaxPool if kind == "max" else qv.Pool
    pools = [sliding(**window, ceil_mode=True), sliding(**window, dilation=2), sliding(17)]
    if kind == "average":
        pools += [qv.Pool(**window, count_include_pad=False, divisor_override=5)]
        pools += [qv.Pool(**window, count_include_pad=False)]
    if kind == "adaptive":
        pools = [qv.AdaptivePool(5), qv.AdaptivePool(1)]
    like = make_suite("ideal", dtype, rank, None, kind).vectors[0].case
    like = like.replace(x=like.x.reshape(-1)[:1].repeat(2 * 18**rank).reshape(1, 2, *[18] * rank))
    if like.quant:
        like = like.replace(out_quant=qv.Quant(0.5, 1))
    found = {}
    for pool in pools:
        case = like.replace(pool=pool)
        case = case.with_planes(case.planes, "N" + "DHW"[-rank:] + "C")
        for suspect in known_suspects(case.layer, case.predict().plan.choices):
            found.setdefault(suspect.reason, suspect)
    return list(found.values())


def fails(vector, bug):
    wrong = predict(vector.case, (bug,))
    return wrong is not None and Outcome(vector, 0, wrong.output).verdict != "passed"


def can_show(bug, dtype):
    """Leave out the rules that need NaN or infinity, or that change nothing on their own."""
    idle = {"nan_samples", "overhang_fill"}
    if dtype == "float32":
        idle.add("overflow")
    elif bug.rules.get("overflow") != "wrap":
        idle |= {"overflow", "empty_window"}
    return idle.isdisjoint(bug.rules) and bug.rules.get("empty_window") != "nan_or_zero"


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("average", "int8"), ("average", "float32"), ("max", "int8"), ("adaptive", "int8")],
)
def test_every_known_bug_fails_behind_every_path(kind, dtype):
    vectors = make_suite("ideal", dtype, 2, "NHWC", kind).vectors
    bugs = [bug for bug in known_bugs(kind, dtype, 2) if can_show(bug, dtype)]
    assert len(bugs) > 50
    missed = []
    for path, takes in PATHS.items():
        taken = [vector for vector in vectors if takes(vector.case.layer)]
        missed += [(path, bug.reason) for bug in bugs if not any(fails(v, bug) for v in taken)]
    assert missed == []


def test_every_size_meets_every_feature():
    cases = [vector.case for vector in make_suite("ideal", "int8", 2, None, "average").vectors]
    features = features_for(cases[0])
    sizes = "batches", "8 or more channels", "long rows"
    assert len(features) > 12
    for size, name in itertools.product(sizes, features):
        assert any(features[size](case) and features[name](case) for case in cases), (size, name)


def with_rules(**rules):
    dialect = qv.DIALECTS["ideal"].replace(**rules)
    return lambda *case: qv.avg_pool(*case, dialect=dialect, layout="NHWC")


def check_only(takes, kernel):
    def choosy(x, pool, quant, out_quant):
        if not takes(x, pool, quant, out_quant):
            raise NotImplementedError
        return kernel(x, pool, quant, out_quant)

    return qv.check(choosy, dtype="int8", layout="NHWC")


VECTOR_BUGS = {
    "output quantization is ignored": with_rules(ignores="out_quant"),
    "counts overhang": with_rules(overhang_counts="with_padding"),
    "int16": with_rules(accumulator="int16"),
}


@pytest.mark.parametrize("cause", VECTOR_BUGS)
def test_a_bug_in_the_vector_path_is_named_with_its_path(cause):
    def kernel(x, *rest):
        return (VECTOR_BUGS[cause] if x.shape[-1] >= 8 else with_rules())(x, *rest)

    report = qv.check(kernel, dtype="int8", layout="NHWC")
    assert not report.passed
    assert report.counterexample.x.shape[-1] == 8
    assert cause in report.diagnosis.matches[0].reason
    assert report.doubt == "The kernel does this only in cases with 8 or more channels."


@pytest.mark.parametrize("cause", VECTOR_BUGS)
def test_a_kernel_for_multiples_of_8_channels_is_tested(cause):
    assert check_only(lambda x, *_: x.shape[-1] % 8 == 0, VECTOR_BUGS[cause]).failed


@pytest.mark.parametrize(
    "layer",
    [
        lambda pool: (pool.kernel_size, pool.stride) == ((2, 2), (2, 2)),
        lambda pool: (pool.kernel_size, pool.padding) == ((3, 3), ((1, 1), (1, 1))),
        lambda pool: pool.kernel_size == (7, 7),
    ],
)
def test_a_kernel_for_one_real_layer_meets_every_arithmetic(layer):
    def takes(x, pool, *_):
        return layer(pool) and x.shape[-1] % 16 == 0

    assert check_only(takes, with_rules()).passed
    for rules in ({"rounding": "half_up"}, {"overflow": "wrap"}, {"ignores": "out_quant"}):
        assert check_only(takes, with_rules(**rules)).failed, rules


def test_a_kernel_whose_windows_cannot_tie_passes_without_ties():
    report = check_only(lambda x, pool, a, b: pool.kernel_size == (7, 7) and a == b, with_rules())
    assert report.passed
    assert {"ties", "requantizing"} < set(report.untested)


def test_the_report_names_what_went_untested():
    report = check_only(lambda x, pool, a, b: max(pool.dilation) == 1 and a == b, with_rules())
    assert report.passed
    assert " skipped.\nNot tested: requantizing, dilation, clip.\n" in repr(report)
    assert qv.check(qv.avg_pool, dtype="float32", rank=1).untested == ("clip", "NaN", "infinity")


def has_no_tie(x, pool, quant, out_quant):
    exact = qv.avg_pool(x.astype(float) - quant.zero_point, pool, layout="NHWC")
    return not np.isclose(exact * quant.scale / out_quant.scale % 1, 0.5).any()


@pytest.mark.parametrize(
    ("takes", "feature"),
    [
        (has_no_tie, "ties"),
        (lambda x, *_: x.min() > -128 and x.max() < 127, "extreme codes"),
        (lambda x, pool, quant, _: quant.zero_point == 0, "zero points"),
    ],
)
def test_a_kernel_may_not_skip_the_hard_arithmetic(takes, feature):
    report = check_only(takes, with_rules())
    assert report.run > 20
    assert not report.failed
    assert not report.passed
    assert repr(report).startswith("Not passed")
    assert feature in repr(report).splitlines()[1]
