"""TensorFlow's eager pools on the CPU, which Keras's pooling layers call."""

import tensorflow as tf

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array


def eager(case: Question) -> Array:
    x = case.channels_last
    if case.layer.kind == "adaptive":
        case.require_global()
        y = tf.reduce_mean(x, range(1, x.ndim - 1), keepdims=True)
    else:
        pool = tf.nn.max_pool if case.layer.kind == "max" else tf.nn.avg_pool
        y = pool(x, case.per_axis("kernel"), case.per_axis("stride"), case.same_or_valid())
    if case.clip:
        y = tf.clip_by_value(y, *case.bounds)
    return case.to_planes(y)
