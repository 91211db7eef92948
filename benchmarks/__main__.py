"""Print the tables of docs/benchmarks.md, scan.md and tools.md: `python -m benchmarks`."""

from . import diagnose, hot_spots, interaction, kernels, scan

kernels.main()
hot_spots.main()
print()
interaction.main()
print()
scan.main()
print()
diagnose.main()
