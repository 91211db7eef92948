"""The Numba loops. They trust their arguments, which the core has checked."""
