"""No exercise passes a wrong change to its solution. `pytest -s` prints the counts.

A mutant that passes counts as equivalent only if it is also right on 1,000 seeded inputs.
Those are drawn here from all that the question allows, with no regard to the exercise's own.
"""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from mutants import mutants
from test_notebooks import CELLS

import qpool_viz as qv
from qpool_viz._course.answers import ask, matches
from qpool_viz._course.exercises import EXERCISES

DRAWS = 1000


def layer(r):
    """Draw a size, kernel, stride and padding that PyTorch accepts."""
    kernel = r(1, 7)
    padding = r(0, kernel // 2)
    return r(max(1, kernel - 2 * padding), 12), kernel, r(1, 4), padding


def unpadded(r):
    kernel = r(1, 6)
    return r(kernel, 12), kernel, r(1, 6)


def array(r, size, low, high, dtype=np.int64):
    return np.array([r(low, high) for _ in range(size)], dtype)


def last_start(size, kernel, stride, padding):
    return -(-(size + 2 * padding - kernel) // stride) * stride - padding


def tour_pool(r):
    size, kernel, stride = unpadded(r)
    return array(r, size, -50, 50) / 4, kernel, stride


def windows_size(r):
    kernel, dilation = r(1, 5), r(1, 4)
    return dilation * (kernel - 1) + r(1, 12), kernel, r(1, 5), r(0, kernel - 1), dilation


def padding_divisor(r):
    size, kernel = r(1, 12), r(1, 7)
    return r(-(kernel // 2), size + kernel // 2 - kernel), kernel, size, bool(r(0, 1))


def ceil_divisor(r):
    size, kernel, stride, padding = drawn = layer(r)
    starts = range(-padding, min(size, last_start(*drawn) + 1), stride)
    return starts[r(0, len(starts) - 1)], kernel, size, padding


def atlas_divisor(r):
    drawn = layer(r)
    return drawn if last_start(*drawn) < drawn[0] else atlas_divisor(r)


def max_pool(r):
    size, kernel, _, padding = layer(r)
    return array(r, size, -9, 9) * 100.0 ** r(0, 25), kernel, padding


def adaptive_window(r):
    outputs = r(1, 9)
    return r(1, 12), outputs, r(0, outputs - 1)


def adaptive_substitute(r):
    size = r(1, 24)
    return size, r(1, size)


def backward(r):
    size, kernel, stride = unpadded(r)
    return array(r, (size - kernel) // stride + 1, -20, 20) / 4, size, kernel, stride


def compile_affected(r):
    size, kernel, _ = unpadded(r)
    return size, kernel, r(1, kernel)


def tvm_shape(r):
    return (r(2, 12), r(2, 12), r(2, 12)), r(1, 5), (r(0, 2), r(0, 2), r(0, 2))


def acl_window(r):
    """The question leaves ties open, so every divisor is odd."""
    samples, counted = r(1, 4), bool(r(0, 1))
    padding = r(0, 4)
    samples += (samples + padding * counted + 1) % 2
    return array(r, samples, 0, 255), padding, r(0, 2), r(0, 255), counted


def pytorch_trigger(r):
    """The reference runs one input, on which a zero point near 0 would be rounded away."""
    return r(0, 2), bool(r(0, 1)), 10 * r(-3, 3), r(0, 1) * r(1, 20) or None


def kernel_window(r):
    image = array(r, 42, 0, 255, np.uint8).reshape(6, 7)
    top, left = r(0, 5), r(0, 6)
    return image, top, r(0, 6 - top), left, r(0, 7 - left)


def kernel_divisor(r):
    rows, cols = r(0, 4), r(0, 4)
    return rows, cols, max(1, rows + r(0, 2)), max(1, cols + r(0, 2)), bool(r(0, 1))


def kernel_zero_point(r):
    samples = r(0, 9)
    return r(0, 255 * samples), samples, max(1, samples + r(0, 5)), r(0, 255)


def kernel_rounding(r):
    divisor = r(1, 12)
    return r(-255 * divisor, 255 * divisor), divisor, r(0, 255)


# Each takes a function that draws a whole number between two bounds.
ALLOWED = {
    "tour.pool": tour_pool,
    "windows.size": windows_size,
    "windows.same": lambda r: (r(1, 12), r(1, 7), r(1, 5)),
    "padding.divisor": padding_divisor,
    "ceil.size": layer,
    "ceil.divisor": ceil_divisor,
    "zero_point.kernel": lambda r: (array(r, r(1, 6), 0, 255), 2 * r(0, 3) + 1, r(0, 255)),
    "rounding.code": lambda r: (array(r, r(1, 6), 0, 255), r(0, 255)),
    "rounding.requantize": lambda r: (
        array(r, 2 ** r(0, 2), 0, 255),
        r(0, 255),
        r(1, 16) / 4,
        r(0, 255),
    ),
    "runtimes.litert": lambda r: (array(r, r(1, 6), -128, 127, np.int8) >> r(0, 7),),
    "atlas.shape": layer,
    "atlas.divisor": atlas_divisor,
    "network.border": lambda r: (r(2, 99),),
    "max.pool": max_pool,
    "adaptive.window": adaptive_window,
    "adaptive.substitute": adaptive_substitute,
    "gradient.backward": backward,
    "multiplier.divide": lambda r: (r(-3000, 3000), r(1, 49), r(6, 16)),
    "narrow.taps": lambda r: (r(8, 32), r(1, 2 ** r(1, 15))),
    "pytorch.trigger": pytorch_trigger,
    "caffe2.crop": layer,
    "tvm.shape": tvm_shape,
    "acl.window": acl_window,
    "compile.affected": compile_affected,
    "kernel.window": kernel_window,
    "kernel.divisor": kernel_divisor,
    "kernel.zero_point": kernel_zero_point,
    "kernel.rounding": kernel_rounding,
}


def answer_in(source):
    """Run a solution's cell, and return what it hands in, or the error that stops it."""
    handed_in = []
    grader = SimpleNamespace(**vars(qv) | {"grade": lambda name, answer: handed_in.append(answer)})
    try:
        exec(source, {"np": np, "qv": grader, "njit": lambda function: function})
    except Exception as error:
        return error
    return handed_in[0]


def judge(name, solution):
    """Return a function that finds an allowed input on which an answer is wrong."""
    exercise, rng = EXERCISES[name], random.Random(0)
    if not callable(solution):
        return lambda answer: None if np.allclose(answer, solution) else "its only input"
    inputs = [dict(enumerate(ALLOWED[name](rng.randint))) for _ in range(DRAWS)]
    cases = [(arguments, exercise._right_answer(arguments)) for arguments in inputs]

    def counterexample(answer):
        for arguments, right in cases:
            if not matches(ask(answer, arguments).value, right, exercise.tolerance):
                return tuple(arguments.values())
        return None

    return counterexample


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EXERCISES)
def test_no_wrong_mutant_of_the_solution_passes(name):
    source = CELLS[name][1]
    counterexample = judge(name, answer_in(source))
    assert counterexample(answer_in(source)) is None

    answers = {text: answer_in(text) for text in mutants(source)}
    assert answers
    rights = EXERCISES[name]._right_answers()
    passing = {text: answer for text, answer in answers.items() if passes(name, answer, rights)}
    verdicts = {text: counterexample(answer) for text, answer in passing.items()}
    wrong = [f"{text}\nis wrong for {found}" for text, found in verdicts.items() if found]
    print(f"{name}: {len(answers)} mutants, {len(passing)} pass, {len(wrong)} of those wrong")
    assert not wrong, "\n\n".join(wrong)


def passes(name, answer, rights):
    """Ask `grade` only about those that survive a quick look, since its feedback takes time."""
    exercise = EXERCISES[name]
    for arguments, right in zip(exercise._arguments, rights, strict=True):
        if not matches(ask(answer, arguments).value, right, exercise.tolerance):
            return False
    return qv.grade(name, answer).passed
