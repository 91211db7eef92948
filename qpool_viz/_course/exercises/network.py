"""Exercises on the classifier's pools."""

from qpool_viz._course.exercise import Exercise


def _border_share(side: int) -> float:
    return 1 - (side - 2) ** 2 / side**2


EXERCISES = {
    "network.border": Exercise(
        _border_share,
        [3, 5, 7, 56],
        {
            "That counts each corner twice.": lambda side: 4 * side / side**2,
            "There is padding on all four sides.": lambda side: 1 - (side - 1) ** 2 / side**2,
            "That is the share of windows without padding.": lambda side: (1 - 2 / side) ** 2,
            "That is in percent. Give the share as a number from 0 to 1.": (
                lambda side: 100 * _border_share(side)
            ),
        },
        hint="Only the outputs in the first and last row and column have padding in their window. "
        "Give their share as a number from 0 to 1, and not in percent.",
    ),
    "network.corner": Exercise(
        round(4 * -128 / 9),
        mistakes={
            "That is the right corner. The question is the one with the bug.": -128,
            "That is how far it is off. Give the code itself.": 71,
            "The corner's window has 4 samples and 5 taps of padding.": -71,
            "That is the exact mean. A code is a whole number, so round it.": 4 * -128 / 9,
            "That drops the fraction. Round the mean to the nearest code.": -56,
        },
        hint="Add the nine codes, with 0 for each tap of padding, divide by 9, and round.",
        tolerance=0.06,  # so that -56.9 gets the hint for the exact mean
    ),
}
