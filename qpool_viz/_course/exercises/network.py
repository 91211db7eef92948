"""Exercises on the classifier's pools."""

from qpool_viz._course.exercise import Exercise

EXERCISES = {
    "network.border": Exercise(
        lambda side: 1 - (side - 2) ** 2 / side**2,
        [3, 5, 7, 56],
        {
            "That counts each corner twice.": lambda side: 4 * side / side**2,
            "There is padding on all four sides.": lambda side: 1 - (side - 1) ** 2 / side**2,
            "That is the share of windows without padding.": lambda side: (1 - 2 / side) ** 2,
        },
        hint="Only the outputs in the first and last row and column have padding in their window.",
    ),
    "network.corner": Exercise(
        round(4 * -128 / 9),
        mistakes={
            "That is the right corner. The question is the one with the bug.": -128,
            "That is how far it is off. Give the code itself.": 71,
            "The corner's window has 4 samples and 5 taps of padding.": -71,
        },
        hint="Add the nine codes, with 0 for each tap of padding, and divide by 9.",
    ),
}
