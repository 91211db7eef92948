"""Faulty 2-D kernels, written tap by tap with none of the library's rules."""

import numpy as np

import qpool_viz as qv


def assert_matches_reproduce(found, x, observed, layout=None):
    assert found.matches
    for m in found.matches:
        run = qv.max_pool if isinstance(m.pool, qv.MaxPool) else qv.avg_pool
        got = run(x, m.pool, m.quant, m.out_quant, dialect=m.dialect, layout=layout)
        np.testing.assert_allclose(got, observed, 1e-5, 0 if m.quant else 1e-5 * np.abs(x).max())


def by_window(x, kernel, stride, reduce, ceil_mode=False):
    """Call `reduce` on each window of a plane. Ceil mode cuts the last windows short."""
    starts = [range(0, n - kernel + (stride if ceil_mode else 1), stride) for n in x.shape]
    wide = x.astype(float if x.dtype.kind == "f" else int)
    rows = [[reduce(wide[i : i + kernel, j : j + kernel]) for j in starts[1]] for i in starts[0]]
    return np.array(rows)
