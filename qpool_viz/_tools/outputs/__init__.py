"""Judge what a kernel or a runtime gave: `diagnose`, `check` and the test vectors."""
