"""Test a kernel against a dialect."""
