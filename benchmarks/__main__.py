"""Print the tables of docs/benchmarks.md, scan.md and tools.md: `python -m benchmarks`."""

from . import diagnose, interaction, kernels, scan

kernels.main()
print()
interaction.main()
print()
scan.main()
print()
diagnose.main()
