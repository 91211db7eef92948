"""Print the tables of docs/benchmarks.md and docs/scan.md: `python -m benchmarks`."""

from . import interaction, kernels, scan

kernels.main()
print()
interaction.main()
print()
scan.main()
