"""The first match names the planted cause, whatever the numbers and sizes."""

import json

import numpy as np
import pytest
from faulty import assert_matches_reproduce, by_window
from recordings import DATA

import qpool_viz as qv
from qpool_viz.pools import AdaptiveMaxPool

ROWS = {r["id"]: r for r in map(json.loads, (DATA / "mismatches.jsonl").read_text().splitlines())}
STATED = {
    "overhang-counted": "counts overhang",
    "constant-divisor": "constant divisor 14",
    "divides-each-sample": "divides each sample before the sum, rounding down",
    "short-multiplier": "multiplies by round(2^8 / divisor), shifts right by 8",
    "c-division": "(sum + n / 2) / n",
    "signed-read-as-unsigned": "int8 codes as unsigned",
    "fused-clamp": "clamped to 0..6",
    "wrong-output-zero-point": "the output zero point is 128, not 120",
    "wrong-output-scale": "the output scale is 1, not 0.5",
    "end-padding-not-counted": "before the input in the divisor, but not the padding after",
    "wrong-kernel": "kernel_size is 4, not 3",
    "running-sum": "float32 running sum",
}
PLAIN = qv.Quant(1.0, 0)


def assert_named(cause, x, observed, *settings, layout=None):
    observed = np.asarray(observed).astype(x.dtype)
    found = qv.diagnose(x, observed, *settings, layout=layout)
    assert found.matches, found
    assert cause in found.matches[0].reason, found
    assert found.matches[0].fix
    assert_matches_reproduce(found, x, observed, layout)


@pytest.mark.parametrize("name", STATED)
def test_mismatches(name):
    row = ROWS[name]
    quants = (row[key] and qv.Quant(**row[key]) for key in ("quant", "out_quant"))
    x, pool = np.array(row["input"], row["dtype"]), qv.Pool(**row["pool"])
    assert_named(STATED[name], x, row["observed"], pool, *quants)


class Planted:
    """Each method returns a cause, an input, a faulty output and the intended settings."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.k, self.s = self.pick(3, 5, 6), self.pick(1, 2, 3)
        self.n, self.pool = self.k**2, qv.Pool(self.k, self.s)
        self.shape = [self.k + self.s * self.pick(4, 5, 8) + 1 for _ in range(2)]

    def pick(self, *items):
        return items[self.rng.integers(len(items))]

    def x(self, dtype, *leading):
        return self.rng.integers(0, 256, [*leading, *self.shape]).astype(dtype)

    def each(self, x, reduce):
        return by_window(x, self.k, self.s, reduce)

    def overhang_counted(self):
        x, s = self.x("float32"), max(self.s, 2)
        x = x[: x.shape[0] - ((x.shape[0] - self.k) % s == 0)]
        y = by_window(x, self.k, s, lambda w: w.sum() / self.n, ceil_mode=True)
        return "counts overhang", x, y, qv.Pool(self.k, s, ceil_mode=True)

    def constant_divisor(self):
        x, divisor = self.x("float32"), self.pick(2, 7, 14, 49, 1000)
        return f"divisor {divisor}", x, self.each(x, np.sum) / divisor, self.pool

    def constant_divisor_of_codes(self):
        x, divisor = self.x("int8"), self.n + self.pick(-2, 4, 11)
        y = np.rint(self.each(x, np.sum) / divisor)
        return f"divisor {divisor}", x, y, self.pool, PLAIN

    def constant_divisor_of_stored_codes(self):
        x, divisor = self.x("uint8"), self.n + self.pick(3, 5)
        y = self.each(x, np.sum) // divisor
        return f"divisor {divisor}", x, y, self.pool, qv.Quant(0.5, 128)

    def divides_each_sample(self):
        x, quant = self.x("uint8"), qv.Quant(0.5, self.pick(0, 7, 128))
        return (
            "divides each sample",
            x,
            self.each(x, lambda w: (w // self.n).sum()),
            self.pool,
            quant,
        )

    def short_multiplier(self):
        x, bits = self.x("uint8"), self.pick(7, 8, 9)
        y = (self.each(x, np.sum) * round(2**bits / self.n) + 2 ** (bits - 1)) >> bits
        return "multiplies by round(2^", x, y.clip(0, 255), self.pool, qv.Quant(1, self.pick(0, 90))

    def c_division(self):
        x = self.x("int8")
        y = np.trunc((self.each(x, np.sum) + self.n // 2) / self.n)
        return "(sum + n / 2) / n", x, y, self.pool, qv.Quant(0.1, self.pick(0, -30))

    def signed_read_as_unsigned(self):
        x = self.x("int8")
        y = np.rint(self.each(x.view(np.uint8), np.mean)).astype(np.uint8).view(np.int8)
        return "as unsigned", x, y, self.pool, qv.Quant(0.1, self.pick(0, -30))

    def fused_clamp(self):
        x, high = self.x("int8"), self.pick(1, 2, 6)
        y = np.rint(self.each(x, np.mean)).clip(0, high)
        return f"clamped to 0..{high}", x, y, self.pool, PLAIN

    def requantized(self, x, scale, zero_point):
        steps = self.each(x, lambda w: (w - 100).sum()) * 0.25 / (self.n * float(np.float32(scale)))
        return (np.rint(steps) + zero_point).clip(0, 255)

    def output_zero_point(self):
        x, wrong = self.x("uint8"), self.pick(0, 97, 121, 128)
        quants = qv.Quant(0.25, 100), qv.Quant(0.5, 120)
        y = self.requantized(x, 0.5, wrong)
        return f"output zero point is {wrong}, not 120", x, y, self.pool, *quants

    def output_scale(self):
        x, wrong = self.x("uint8"), self.pick(0.125, 0.3, 1, 0.2)
        quants = qv.Quant(0.25, 100), qv.Quant(0.5, 120)
        y = self.requantized(x, wrong, 120)
        return f"output scale is {wrong}, not 0.5", x, y, self.pool, *quants

    def end_padding_not_counted(self):
        x, pad = self.x("float32"), self.k // 2
        padded = np.pad(np.pad(x, (pad, 0)), (0, pad), constant_values=np.nan)
        y = by_window(padded, self.k, 1, np.nanmean)
        return "but not the padding after", x, y, qv.Pool(self.k, 1, pad)

    def wrong_kernel(self):
        x, kernel = self.x("float32"), self.k + self.pick(-1, 1, 2)
        y = by_window(x, kernel, self.s, np.mean)
        return f"kernel_size is {kernel}, not {self.k}", x, y, self.pool

    def wrong_stride(self):
        x, stride = self.x("float32"), self.s + 1
        return f"stride is {stride}, not", x, by_window(x, self.k, stride, np.mean), self.pool

    def wrong_padding(self):
        x, pad = self.x("float32"), self.pick(1, 2)
        y = by_window(np.pad(x, pad), 7, 1, np.mean)
        return f"padding is {pad}, not 3", x, y, qv.Pool(7, 1, 3)

    def wrong_kernel_with_its_padding(self):
        x = self.x("float32")
        y = by_window(np.pad(x, 3), 7, 1, np.mean)
        return "kernel_size is 7, not 3, and padding is 3", x, y, qv.Pool(3, 1, 1)

    def input_zero_point(self):
        x, wrong = self.x("uint8"), self.pick(0, 90, 128)
        y = (np.rint(by_window(np.pad(x.astype(int) - wrong, 1), 3, 1, np.mean)) + 100).clip(0, 255)
        return f"input zero point is {wrong},", x, y, qv.Pool(3, 1, 1), qv.Quant(0.5, 100)

    def edge_padding(self):
        x = self.x("float32")
        pool = qv.Pool(self.k, self.s, 1, count_include_pad=self.pick(True, False))
        return "replicating the edge", x, self.each(np.pad(x, 1, "edge"), np.mean), pool

    def bounds_test(self):
        x = self.x("float32")
        seen = np.pad(x, 1, constant_values=np.nan)
        seen[:, self.pick(1, -2)] = np.nan
        y = by_window(seen, self.k + 1, 1, np.nanmean)
        return (
            "bounds test that is off by one",
            x,
            y,
            qv.Pool(self.k + 1, 1, 1, count_include_pad=False),
        )

    def tail_channels(self):
        x = self.x("float32", 1, self.pick(11, 14, 21))
        y = np.array([[self.each(plane, np.mean) for plane in x[0]]])
        y[:, x.shape[1] // 8 * 8 :] = 0
        return "tail channels after the last whole group of 8", x, y, self.pool

    def last_row(self):
        x = self.x("float32")
        y = self.each(x, np.mean)
        y[-1] = self.pick(0, -1)
        return "skips the last row", x, y, self.pool

    def swapped_layout(self):
        x = self.x("float32", 1, 3)
        planes = x.reshape(*self.shape, 3).transpose(2, 0, 1)
        y = np.stack([self.each(plane, np.mean) for plane in planes], axis=-1)
        return "as NHWC, not NCHW", x, y.reshape(1, 3, *y.shape[:2]), self.pool

    def zero_point_and_rounding(self):
        x = self.x("uint8")
        y = (self.each(x, np.sum) // self.n + 9).clip(0, 255)
        return "zero point is 9, not 0, and it rounds", x, y, self.pool, PLAIN

    def max_padded_with_zero(self):
        x = -self.x("float32") - 1
        y = self.each(np.pad(x, 1), np.max)
        return "pads a max pool with real zero", x, y, qv.MaxPool(self.k, self.s, 1)

    def fixed_kernel_for_adaptive(self):
        x = self.rng.normal(size=(14, 14)).astype("float32")
        return "n - (m-1)*(n//m)", x, by_window(x, 5, 3, np.mean), qv.AdaptivePool(4)

    def ignored_clip(self):
        x = self.x("int8")
        pool = self.pool.replace(clip=(0, 6))
        return "the clip is ignored", x, np.rint(self.each(x, np.mean)), pool, PLAIN


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "name",
    [n for n in vars(Planted) if n[0] != "_" and n not in ("pick", "x", "each", "requantized")],
)
def test_planted(name, seed):
    assert_named(*getattr(Planted([seed, len(name)]), name)())


RAMP = np.arange(25.0).reshape(5, 5)
FROM_A_FIXED_KERNEL = "[12, 13, 14, 17, 18, 19, 22, 23, 24]"  # pytorch issue 190064


@pytest.mark.parametrize("pool", [qv.AdaptivePool(3), AdaptiveMaxPool(3)])
def test_a_fixed_kernel_in_place_of_an_adaptive_max_pool(pool):
    found = qv.diagnose(RAMP, FROM_A_FIXED_KERNEL, pool)
    assert "a fixed kernel stands in for the adaptive pool: MaxPool(" in found.matches[0].reason
    assert "rewrite" not in found.matches[0].fix
    assert found.matches[0].reason in repr(found)
    assert "a fixed kernel" in found._repr_html_()
    assert_matches_reproduce(found, RAMP, RAMP[2:, 2:])


def test_a_right_adaptive_max_pool():
    right = [6, 8, 9, 16, 18, 19, 21, 23, 24]
    assert qv.diagnose(RAMP, right, AdaptiveMaxPool(3)).nothing_wrong
    assert "adaptive max pool" in qv.diagnose(RAMP, right, qv.AdaptivePool(3)).matches[0].reason


@pytest.mark.parametrize("quant", [None, PLAIN])
@pytest.mark.parametrize("shape", [(2, 3), (7, 8), (1, 16, 60, 61)])
def test_every_suspect_runs_on_an_adaptive_max_pool(shape, quant):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype("int8" if quant else "float32")
    pool = AdaptiveMaxPool(3)
    assert not qv.diagnose(x, qv.max_pool(x[..., ::-1], pool, quant) // 3, pool, quant).matches
    smaller = qv.diagnose(x, qv.max_pool(x, qv.AdaptivePool(2), quant), pool, quant)
    assert "output_size is 2, not 3" in repr(smaller)
