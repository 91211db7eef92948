"""Print every table of docs/benchmarks.md: `python -m benchmarks`."""

from . import interaction, kernels

kernels.main()
print()
interaction.main()
