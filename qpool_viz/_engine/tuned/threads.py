"""Share work among the cores.

The kernels release the GIL, so plain threads will do. Numba's own `parallel=True` is, depending on
what is installed, unsafe to call from two threads or after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numba


def thread_count() -> int:
    """Follow NUMBA_NUM_THREADS, which defaults to all cores, and `numba.set_num_threads`."""
    try:
        numba.threading_layer()
    except ValueError:  # nobody has set a count, and asking for it would start Numba's threads
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def share(tasks: Sequence[Callable[[], bool]], threads: int) -> list[bool]:
    """Do every task, in any order. The caller works too, and waits only for helpers that began."""
    waiting, results, helpers = deque([*tasks, *[None] * threads]), [], []

    def work() -> None:
        while task := waiting.popleft():
            results.append(task())

    with suppress(RuntimeError):  # no thread can start while Python shuts down
        for _ in range(threads - 1):
            helpers.append(_helpers().submit(work))
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "qpool_viz")


if hasattr(os, "register_at_fork"):  # a child process inherits no threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)
