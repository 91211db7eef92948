"""The tuned Numba kernel. It trusts its arguments, which layer.py has checked."""
