"""Compute one layer under one dialect, in NumPy or in the tuned kernel, and compare outputs."""
