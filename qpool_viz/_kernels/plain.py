"""The kernel to read first: one loop over outputs, one over each window's samples."""

from qpool_viz._core.inputs import Array

from .compiler import kernel

# For one axis: each window's first sample, its number of samples, and the dilation.
Runs = tuple[Array, Array, int]


@kernel
def add_windows(x: Array, depth: Runs, height: Runs, width: Runs, sums: Array) -> None:
    """Add each window's samples into `sums`, whose type is the accumulator's.

    Padding and overhang are never read, so there is no padded copy and no bounds test.
    """
    first_d, count_d, step_d = depth
    first_h, count_h, step_h = height
    first_w, count_w, step_w = width
    for plane in range(sums.shape[0]):
        for d in range(sums.shape[1]):
            for h in range(sums.shape[2]):
                for w in range(sums.shape[3]):
                    total = sums[plane, d, h, w]
                    for i in range(count_d[d]):
                        for j in range(count_h[h]):
                            layer, row = first_d[d] + i * step_d, first_h[h] + j * step_h
                            for k in range(count_w[w]):
                                total += x[plane, layer, row, first_w[w] + k * step_w]
                    sums[plane, d, h, w] = total
