"""`qv.Exercise` and `qv.grade`. test_notebooks.py runs each exercise's starter and solution."""

import re
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from wrong_answers import WRONG_ANSWERS

import qpool_viz as qv
from qpool_viz._course.exercises import EXERCISES


@pytest.mark.parametrize("name", EXERCISES)
def test_plausible_wrong_answers_fail_with_a_fitting_hint(name):
    assert len(WRONG_ANSWERS.get(name, [])) >= 3, "List some in tests/wrong_answers.py."
    for answer, words in WRONG_ANSWERS[name]:
        grade = qv.grade(name, answer)
        assert grade.status == "wrong", words
        assert words in grade.message.partition("Hint:")[2], grade
        assert (grade._picture is None) == (EXERCISES[name].picture is None)


@pytest.mark.parametrize("name", EXERCISES)
def test_each_known_mistake_gets_its_own_hint(name):
    assert EXERCISES[name].mistakes
    for hint, mistake in EXERCISES[name].mistakes.items():
        assert qv.grade(name, mistake).message.endswith(hint)


def test_the_picture_is_of_the_first_wrong_output():
    grade = qv.grade("tour.pool", lambda x, k, s: [x[:k].mean()] * ((len(x) - k) // s + 1))
    assert grade._picture.at == (1,)


def test_an_exception_gets_its_line_and_no_pooling_hint():
    def answer(size, kernel, stride, padding):
        print("size is", size)
        return size // strides  # noqa: F821

    message = qv.grade("ceil.size", answer).message
    assert re.search(r"raises NameError.*\nLine \d+: return size // strides", message)
    assert message.count("size is 3") == 1
    assert "Hint" not in message


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("ceil.size", 3, "takes (size, kernel, stride, padding)"),
        ("ceil.size", lambda size: size, "takes"),
        ("ceil.size", lambda n, k, s, p: None, "end in a return"),
        ("ceil.size", lambda n, k, s, p: sys.exit(), "calls exit()"),
        ("tour.last", lambda: 6, "asks for a number"),
        ("tour.last", "six", "Your answer is 'six'"),
        ("tour.last", 10**400, "Not quite"),
        ("tour.last", float("nan"), "Not quite"),
        ("tour.last", [6, 6], "Not quite"),
        ("tour.pool", lambda x, k, s: np.array(1.0), "your answer is 1,"),
        ("tour.pool", lambda x, k, s: [[1], [2, 3]], "Not quite"),
        ("tour.pool", lambda x, k, s: (v for v in x), "your answer is ["),
        ("atlas.shape", lambda n, k, s, p: "False", "Not quite"),
    ],
)
def test_a_malformed_answer_is_explained(name, answer, words):
    grade = qv.grade(name, answer)
    assert grade.status == "wrong"
    assert words in grade.message


def test_a_right_answer_may_come_in_another_form():
    for six in (6.0, np.uint8(6), np.array(6), np.array([6.0]), [[6]]):
        assert qv.grade("tour.last", six)
    assert qv.grade("atlas.divisor", lambda n, k, s, p: int(p > 0 and (n + 2 * p - k) % s > 0))
    assert qv.grade(qv.Exercise("overhang"), " Overhang")
    assert qv.grade(qv.Exercise([1, float("nan")]), np.array([1, np.nan]))


def halves(**options):
    mistakes = {"You rounded down.": lambda size: size // 2}
    return qv.Exercise(lambda size: (size + 1) // 2, mistakes=mistakes, **options)


@pytest.mark.parametrize("inputs", [[40, 41], [(40,), (41,)], [{"size": 40}, {"size": 41}]])
def test_a_teachers_exercise(inputs):
    exercise = halves(inputs=iter(inputs), hint="Count pairs.")
    assert qv.grade(exercise, lambda n: -(-n // 2)).message == "Right, on all 2 inputs."
    assert qv.grade(exercise, lambda n: int(n / 2)).message.splitlines()[1:] == [
        "For size=41, your answer is 20, and the right one is 21.",
        "Hint: You rounded down.",
    ]
    assert qv.grade(exercise, lambda n: n).message.endswith("Hint: Count pairs.")
    assert qv.grade(exercise, lambda n: ...).status == "not attempted"


def test_parameters_that_no_input_sets_are_not_asked_for():
    assert qv.grade(qv.Exercise(np.mean, [[1, 2], [3, 5]]), lambda x: sum(x) / 2)
    exercise = qv.Exercise(lambda a, b=2, c=3: a + b * c, [{"a": 1}, {"a": 1, "c": 5}])
    assert qv.grade(exercise, lambda a, b, c: a + b * c)


def test_feedback_can_withhold_the_right_answer():
    grade = qv.grade(halves(inputs=[40, 41], picture=str, reveal=False), lambda n: n // 2)
    assert "21" not in grade.message
    assert "You rounded down." in grade.message
    assert grade._picture is None


def test_a_student_cannot_change_the_inputs():
    exercise = qv.Exercise(lambda x: x.sum(), [np.ones(2), np.ones(3)])
    assert not qv.grade(exercise, lambda x: x.fill(0) or 0)
    assert qv.grade(exercise, len)


def test_a_reference_that_reads_a_name_follows_its_changes():
    settings = {"kernel": 2}
    exercise = qv.Exercise(lambda size: size // settings["kernel"], [6, 12])
    assert qv.grade(exercise, lambda size: size // 2)
    settings["kernel"] = 3
    assert not qv.grade(exercise, lambda size: size // 2)
    assert qv.grade(exercise, lambda size: size // 3)


def test_a_picture_cannot_change_the_inputs():
    def picture(x):
        x.fill(0)
        return qv.trace(x, qv.Pool(1), at=0)

    exercise = qv.Exercise(np.sum, [np.ones(2), np.ones(3)], picture=picture)
    assert qv.grade(exercise, lambda x: 9).message == qv.grade(exercise, lambda x: 9).message


def test_a_students_numbers_depend_on_the_seed_alone():
    def draw(rng):
        return [{"size": rng.randrange(101, 999, 2)}]

    shown, hidden = qv.Exercise(None, draw, question="{size}"), halves(inputs=draw)
    sizes = [int(repr(shown.for_student(student))) for student in range(30)]
    assert len(set(sizes)) > 25
    for student, size in enumerate(sizes):
        assert qv.grade(hidden.for_student(str(student)), (size + 1) // 2)
        assert not qv.grade(hidden.for_student(student), size // 2)


def test_numbers_that_can_hide_a_mistake_are_refused_for_every_student():
    exercise = halves(inputs=lambda rng: [rng.choice([*range(1, 40, 2), 8])])
    for student in range(20):
        with pytest.raises(qv.PoolError, match=r"can draw size=8, .* 'You rounded down.'"):
            qv.grade(exercise.for_student(student), 4)


@pytest.mark.parametrize(
    ("right", "passes", "fails"),
    [
        (6 / 255, [0.02353, np.float32(6 / 255)], [6 / 256, 0.0235]),
        (0.00004, [4e-5, 0.00004001], [0, 0.00005, -0.00004]),
        (2**-31, [4.657e-10], [0, 2**-32]),
        (-1 / 7, [-0.1429], [-0.143]),
        (1000.5, [1000.5001], [1000, 1001]),
        (1e6 / 3, [np.float32(1e6 / 3)], [333334]),
        (2.0**31, [2**31], [2**31 - 1]),
        (2**60 + 1, [2**60 + 1], [2**60 - 1]),
        (0, [0.1 + 0.2 - 0.3], [0.00004]),
        (0.1 + 0.2 - 0.3, [0], [1e-9]),
        (np.inf, [np.inf], [1e300]),
        ([100, 0.00004], [[100, 0.00004]], [[100, 0]]),
    ],
)
def test_the_default_tolerance_follows_the_size_of_the_answer(right, passes, fails):
    assert all(qv.grade(qv.Exercise(right), answer) for answer in passes)
    assert not any(qv.grade(qv.Exercise(right), answer) for answer in fails)


def test_a_stated_tolerance_is_absolute_and_feedback_gives_the_precision():
    assert qv.grade(qv.Exercise(0.00004, tolerance=1e-4), 0)
    assert "at most 0.01." in qv.grade(qv.Exercise(1e6 / 3, tolerance=0.01), 333333.3).message
    assert "four significant digits" in qv.grade(qv.Exercise(1 / 7, reveal=False), 0.14).message
    assert "digits" not in qv.grade(qv.Exercise(7.0), 8).message


def test_no_students_inputs_let_a_known_mistake_pass():
    exercise = halves(inputs=lambda rng: [rng.randint(1, 99), rng.randint(1, 99)])
    assert not any(qv.grade(exercise.for_student(n), lambda size: size // 2) for n in range(30))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: halves(inputs=[2, 4]), "'You rounded down.' gives a wrong answer on none"),
        (lambda: halves(inputs=lambda rng: [2, 4]), "would pass"),
        (lambda: halves(inputs=[]), "inputs must be a list"),
        (lambda: halves(inputs={"size": [1, 2]}), "inputs must be a list"),
        (lambda: halves(inputs=[(1, 2), (3, 4)]), r"\(1, 2\) does not fit .* takes \(size\)"),
        (lambda: halves(inputs=[1, 2]).for_student("ada"), "fixed list"),
        (lambda: qv.Exercise(abs, [1, 2], {abs: "hint"}), "map each hint"),
        (lambda: qv.Exercise(lambda n: None, [1, 2]), "returned None"),
        (lambda: qv.Exercise(None, [{"n": 1}, {"n": 2}]), "no reference"),
        (lambda: halves(inputs=[4, 5], picture=lambda size: "text"), "picture must return"),
        (lambda: "tour.lats", "Did you mean 'tour.last'"),
    ],
)
def test_a_broken_exercise_is_reported_to_the_teacher(build, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.grade(build(), lambda n: 1)


@pytest.mark.parametrize("number", [Fraction(9, 25), Decimal("0.36")])
def test_an_exact_number_is_a_number(number):
    assert qv.grade("gradient.corner", number)
    assert qv.grade(qv.Exercise(number), 0.36001)
    assert qv.grade(qv.Exercise([0.36, 1]), [number, 1])
    assert not qv.grade("gradient.corner", number * 2)


@pytest.mark.parametrize(
    "divisor",
    [
        lambda r, c, pr, pc, flag: 1 if r * c == 0 else pr * pc if flag else r * c,
        lambda r, c, pr, pc, flag: pr * pc if flag else max(r, 1) * max(c, 1),
    ],
)
def test_a_window_without_samples_may_have_any_divisor_from_1(divisor):
    assert qv.grade("kernel.divisor", divisor)


@pytest.mark.parametrize("number", [-7, 2, 0.5, np.nan, np.inf, np.int8(-1)])
def test_only_1_stands_for_true(number):
    for right, given in ((True, number), (np.True_, number), ([False, True], [0, number])):
        assert "Answer True or False" in qv.grade(qv.Exercise(right), given).message
    firsts = {name: each._right_answer(each._arguments[0]) for name, each in EXERCISES.items()}
    names = [name for name, first in firsts.items() if isinstance(first, bool)]
    assert names
    for name in names:
        reference = EXERCISES[name].reference
        assert not qv.grade(name, lambda *given, right=reference: right(*given) and number)


def test_an_answer_or_a_reference_may_be_a_generator():
    def pool_1d(x, kernel, stride):
        for start in range(0, len(x) - kernel + 1, stride):
            yield x[start : start + kernel].mean()

    assert qv.grade("tour.pool", pool_1d)
    assert qv.grade("tour.pool", lambda *given: map(float, pool_1d(*given)))
    assert not qv.grade("tour.pool", lambda *given: (1 + mean for mean in pool_1d(*given)))
    assert qv.grade(qv.Exercise([[0, 1], [2, 3]]), (iter(row) for row in [(0, 1), (2, 3)]))
    assert qv.grade(qv.Exercise(lambda n: reversed(range(n)), [2, 3]), lambda n: np.r_[:n][::-1])
    given_once = qv.Exercise(iter([1, 2]), mistakes={"Turn it round.": iter([2, 1])})
    assert "Turn it round." in qv.grade(given_once, [2, 1]).message
    assert qv.grade(given_once, [1, 2])
