"""Time `diagnose` on an Inception tensor, from the call to its printed text."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import qpool_viz as qv

SHAPE, POOL, QUANT = (1, 288, 35, 35), qv.Pool(3, 1, 1), qv.Quant(0.25, 128)


def outputs(x: Any, quant: qv.Quant | None) -> Iterator[tuple[str, Any]]:
    def run(pool: qv.Pool = POOL, out_quant: qv.Quant | None = None, **rules: Any) -> Any:
        return qv.avg_pool(x, pool, quant, out_quant, dialect=qv.Dialect("faulty", **rules))

    uncounted = POOL.replace(count_include_pad=False)
    yield "nothing wrong", run()
    yield "count_include_pad flipped", run(uncounted)
    yield "kernel 5 with padding 2", run(qv.Pool(5, 1, 2))
    yield "noise", np.random.default_rng(1).permutation(x.ravel()).reshape(x.shape)
    damaged = run(uncounted)
    damaged[0, 200, 9:, 9:] //= 2
    yield "a flipped flag and a damaged channel", damaged
    if not quant:
        yield "the flipped flag, printed to 4 decimals", run(uncounted).round(4)
        yield "the flipped flag, in float16", run(uncounted).astype(np.float16)
        yield "the damage, in float16", damaged.astype(np.float16)
    if quant:
        yield "output scale 0.0937", run(out_quant=qv.Quant(0.0937, 128))
        yield "8-bit multiplier", run(rounding=qv.FixedPoint(8))
        yield (
            "code 0 in the padding, and truncation",
            run(padding_fill="code_zero", rounding="down"),
        )


def main() -> None:
    codes = np.random.default_rng(0).integers(0, 256, SHAPE, dtype=np.uint8)
    print("| Observed output | Type | Processor time | First line |\n|---|---|---|---|")
    for x, quant in (codes, QUANT), (QUANT.dequantize(codes), None):
        for name, observed in outputs(x, quant):
            diagnose, start = qv.diagnose, time.process_time()
            first = repr(diagnose(x, observed, POOL, quant)).partition("\n")[0]
            print(f"| {name} | {x.dtype} | {time.process_time() - start:.2f} s | {first[:70]} |")


if __name__ == "__main__":
    main()
