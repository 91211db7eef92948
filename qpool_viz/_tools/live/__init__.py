"""Run the real runtimes, and hold the dialects to their answers."""
