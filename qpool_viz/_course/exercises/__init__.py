"""The course's exercises, by name. Each module holds those of one group of lessons.

Right answers come from the library, so the solutions in the notebooks are checked against it.
Every exercise also needs a list of plausible wrong answers in tests/wrong_answers.py.
"""

from . import (
    case_studies,
    geometry,
    gradients,
    kernel,
    more_pools,
    narrow_sums,
    network,
    quantization,
    runtimes,
)

EXERCISES = (
    geometry.EXERCISES
    | quantization.EXERCISES
    | runtimes.EXERCISES
    | case_studies.EXERCISES
    | gradients.EXERCISES
    | kernel.EXERCISES
    | more_pools.EXERCISES
    | narrow_sums.EXERCISES
    | network.EXERCISES
)
