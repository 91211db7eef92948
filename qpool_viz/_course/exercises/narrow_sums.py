"""Exercises on sums that do not fit their type."""

from qpool_viz._course.exercise import Exercise

EXERCISES = {
    "narrow.stall": Exercise(
        256 / 1024,
        mistakes={
            "That is the exact mean. The sum stops growing long before 1,024.": 1,
            "That is the sum at which it stalls. Divide it by the number of samples.": 256,
            "The sum still reaches 256, since 255 + 1 needs only one significant bit.": 255 / 1024,
        },
        hint="With 8 significant bits, the first whole number that bfloat16 lacks is 257.",
    ),
    "narrow.taps": Exercise(
        lambda bits, largest: (2 ** (bits - 1) - 1) // largest,
        [(16, 255), (16, 128), (16, 127), (24, 255), (32, 32768), (8, 127)],
        {
            "One of the bits is the sign.": lambda bits, largest: (2**bits - 1) // largest,
            "The largest signed value is one below a power of 2.": (
                lambda bits, largest: 2 ** (bits - 1) // largest
            ),
            "Round down, or the last sample overflows.": (
                lambda bits, largest: -((1 - 2 ** (bits - 1)) // largest)
            ),
        },
        hint="A signed sum holds at most 2 ** (bits - 1) - 1.",
    ),
}
