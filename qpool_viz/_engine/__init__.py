"""Compute one layer under one dialect, with the kernels, and compare outputs."""
