"""Plausible wrong answers to each of the course's exercises, with words that the hint must hold.

These are written as a student would write them, apart from the mistakes that an exercise knows.
"""

from math import ceil, floor

import numpy as np


def steps(n, k, s, p):
    return ceil((n + 2 * p - k) / s)


def split(total):
    return total // 2, total - total // 2


def blur(padded, kernel, rounding=np.rint):
    return rounding(np.convolve(padded, np.ones(kernel), "valid") / kernel)


def sliding_max(x, kernel):
    return [max(x[i : i + kernel]) for i in range(len(x) - kernel + 1)]


def spread(upstream, n, k, s):
    return sum(np.pad([g] * k, (i * s, n - k - i * s)) for i, g in enumerate(upstream))


def clip(code):
    return np.clip(code, 0, 255)


def away(mean):
    return np.sign(mean) * floor(abs(mean) + 0.5)


def same_sizes(sizes, stride, padding):
    return [
        (n + 2 * p - 2) // stride == (n + 2 * padding[0] - 2) // stride
        for n, p in zip(sizes, padding, strict=True)
    ]


WRONG_ANSWERS = {
    "tour.last": [
        (4, "overhang, which never counts"),
        (12, "padding counts by default"),
        (9, "before the last"),
        (6.5, "starts on the 12"),
    ],
    "tour.pool": [
        (lambda x, k, s: np.convolve(x, np.ones(k) / k, "valid"), "move by the stride"),
        (lambda x, k, s: np.convolve(x, np.ones(k), "valid")[::s], "These are sums"),
        (lambda x, k, s: [np.mean(x[i : i + k]) for i in range(0, len(x), s)], "off the end"),
        (lambda x, k, s: [sum(x[i : i + k]) / k for i in range(0, len(x) - k, s)], "one short"),
        (lambda x, k, s: np.convolve(x, np.ones(k), "valid")[::s] // k, "the mean"),
        (lambda x, k, s: np.convolve(x, np.ones(k) / k, "valid")[::k], "Windows start"),
        (lambda x, k, s: [np.median(x[i : i + k]) for i in range(0, len(x) - k + 1, s)], "mean"),
        (lambda x, k, s: np.array(x.mean()), "Windows start"),
    ],
    "windows.size": [
        (lambda n, k, s, p, d: (n + 2 * p - k) // s + 1, "left out the dilation"),
        (lambda n, k, s, p, d: (n + 2 * p - d * (k - 1) - 1) // s, "add 1"),
        (lambda n, k, s, p, d: (n + 2 * p - k * d) // s + 1, "no gap after"),
        (lambda n, k, s, p, d: (n + 2 * p - k * d + (d > 1)) // s + 1, "dilated window spans"),
        (lambda n, k, s, p, d: (n + 2 * p - (k if d == 1 else 2 * k - 1)) // s + 1, "spans"),
        (lambda n, k, s, p, d: (n + 2 * p - k - (d - 1) * 2) // s + 1, "spans"),
        (lambda n, k, s, p, d: (n + p - d * (k - 1) - 1) // s + 1, "padding once"),
        (lambda n, k, s, p, d: ceil((n + 2 * p - d * (k - 1) - 1) / s) + 1, "rounded up"),
        (lambda n, k, s, p, d: (n + 2 * p - d * (k - 1) - 1) / s + 1, "whole steps"),
    ],
    "windows.same": [
        (lambda n, k, s: (k // 2, k // 2), "What sticks out"),
        (lambda n, k, s: ((k - 1) // 2, k // 2), "only at stride 1"),
        (lambda n, k, s: split(max(0, (ceil(n / s) - 1) * s + k - n))[::-1], "goes after"),
        (lambda n, k, s: split((ceil(n / s) - 1) * s + k - n), "negative. Raise it"),
        (lambda n, k, s: split(abs((ceil(n / s) - 1) * s + k - n)), "never negative"),
        (lambda n, k, s: split(max(0, k - s)), "What sticks out"),
        (lambda n, k, s: split(max(0, (n // s - 1) * s + k - n)), "ceil(size / stride)"),
    ],
    "padding.corner": [(50, "left out"), (30, "1-D"), (8, "Count the samples"), (32, "Count")],
    "padding.divisor": [
        (lambda at, k, n, on: k, "only the samples count"),
        (lambda at, k, n, on: min(at + k, n) - max(at, 0), "padding counts too"),
        (lambda at, k, n, on: k if on else min(k, k + at), "either end"),
        (lambda at, k, n, on: k if on else k + at if at < 0 else min(k, n - at), "at both"),
        (lambda at, k, n, on: k if on else min(at + k, n - 1) - max(at, 0), "size - 1"),
    ],
    "ceil.size": [
        (lambda n, k, s, p: steps(n, k, s, p) + 1, "Drop the last window"),
        (lambda n, k, s, p: (n + 2 * p - k) // s + 1, "floor mode"),
        (lambda n, k, s, p: (m := steps(n, k, s, p)) + (m * s <= n + p), "starts at size"),
        (lambda n, k, s, p: (m := steps(n, k, s, p)) + (m * s < n), "-padding"),
        (lambda n, k, s, p: (m := steps(n, k, s, p)) + (m * s < n + 2 * p), "-padding"),
        (lambda n, k, s, p: (m := steps(n, k, s, p)) + (not p or m * s < n + p), "without"),
    ],
    "ceil.divisor": [
        (lambda at, k, n, p: min(at + k, n) - max(at, 0), "padding off as well"),
        (lambda at, k, n, p: min(at + k, n + p) - max(at, 0), "before the input"),
        (lambda at, k, n, p: min(k, n + 2 * p - at), "size + padding"),
        (lambda at, k, n, p: min(k, n - at), "size + padding"),
        (lambda at, k, n, p: k - (at + k > n + p), "size + padding"),
    ],
    "zero_point.corner": [(35, "code 0"), (140, "in the divisor"), (10, "back"), (120, "by 4")],
    "zero_point.kernel": [
        (
            lambda c, k, z: blur(
                np.pad(c, k // 2, constant_values=z), k, lambda m: m.round(1).round()
            ),
            "nearest code",
        ),
        (lambda c, k, z: blur(np.pad(c, k // 2, constant_values=128), k), "not always code 128"),
        (lambda c, k, z: blur(np.pad(c, k // 2, mode="edge"), k), "real zero"),
        (lambda c, k, z: blur(np.pad(c, k // 2), k) + z, "real zero"),
        (lambda c, k, z: blur(np.pad(c - z, k // 2), k), "Only the padding"),
        (lambda c, k, z: blur(np.pad(c, k // 2, constant_values=z), k, np.floor), "nearest"),
        (lambda c, k, z: blur(np.pad(c, 1, constant_values=z), k), "Only the padding"),
    ],
    "rounding.code": [
        (lambda c, z: round(c.mean()), "before you add the zero point"),
        (lambda c, z: floor((c - z).mean() + 0.5) + z, "every tie upward"),
        (lambda c, z: c.sum() // len(c), "rounds down"),
        (lambda c, z: int((c - z).mean()) + z, "truncates"),
        (lambda c, z: away((c - z).mean()) + z, "ties to even"),
        (lambda c, z: c.mean(), "round with"),
        (lambda c, z: round(round((c - z).mean(), 1)) + z, "round with"),
        (lambda c, z: np.clip(round((c - z).mean()), -128, 255) + z, "round with"),
        (lambda c, z: round((c.astype(np.uint8) - np.uint8(z)).mean()) + z, "Average"),
    ],
    "rounding.requantize": [
        (lambda c, z, r, o: clip(np.rint((c - z).mean() * r + o)), "Round before"),
        (lambda c, z, r, o: min(255, round((c - z).mean() * r) + o), "either end"),
        (lambda c, z, r, o: clip(round((c - z).sum() // len(c) * r) + o), "floored the mean"),
        (lambda c, z, r, o: clip(round(round((c - z).mean()) * r) + o), "rounded the mean"),
        (lambda c, z, r, o: clip(round((c - 128).mean() * r) + o), "not always 128"),
        (lambda c, z, r, o: clip(int((c - z).mean() * r) + o), "truncates"),
        (lambda c, z, r, o: np.uint8(clip((c - z).mean() * r + o)), "rounds down"),
        (lambda c, z, r, o: clip(round((c - z).mean() * r) + z), "each step"),
        (lambda c, z, r, o: clip(round((c - z).mean() / r) + o), "each step"),
        (lambda c, z, r, o: clip(away((c - z).mean() * r) + o), "ties to even"),
        (lambda c, z, r, o: np.clip(round((c - z).mean() * r), -128, 127) + o, "each step"),
        (lambda c, z, r, o: clip(np.clip(round((c - z).mean() * r), -250, 250) + o), "each step"),
        (lambda c, z, r, o: clip(round(round((c - z).mean() * r, 1)) + o), "each step"),
    ],
    "runtimes.openvino": [(30, "PyTorch's answer"), (60, "Padding counts"), (110 / 3, "the 60")],
    "runtimes.litert": [
        (lambda c: away(round(c.mean(), 1)), "Round the absolute value"),
        (lambda c: round(c.mean()), "even number"),
        (lambda c: np.floor(c.mean() + 0.5), "negative tie"),
        (lambda c: int(c.mean() + 0.5), "positive mean"),
        (lambda c: int(c.mean()), "truncates"),
        (lambda c: away(sum(c) / len(c)), "overflows int8"),
        (lambda c: away(c.astype(np.int8).sum(dtype=np.int8) / len(c)), "overflows int8"),
        (lambda c: np.sign(c.mean()) * ceil(abs(c.mean())), "ties upward"),
    ],
    "atlas.shape": [
        (lambda n, k, s, p: False, "never drops"),
        (lambda n, k, s, p: steps(n, k, s, p) * s - p > n, "starts at size"),
        (lambda n, k, s, p: steps(n, k, s, p) * s >= n, "- padding"),
        (lambda n, k, s, p: (n + 2 * p - k) % s != 0, "When does PyTorch drop"),
        (lambda n, k, s, p: p > 0 and steps(n, k, s, p) * s - p >= n, "When does PyTorch drop"),
    ],
    "atlas.divisor": [
        (lambda n, k, s, p: (n + 2 * p - k) % s != 0, "Without padding"),
        (lambda n, k, s, p: p > 0, "not enough"),
        (lambda n, k, s, p: p > 0 and (n - k) % s != 0, "partial last step"),
        (lambda n, k, s, p: p > 0 and (n + 2 * p - k) % s == 1, "partial last step"),
    ],
    "pytorch.trigger": [
        (lambda p, on, z, d: p and on and z != 0, "divisor_override"),
        (lambda p, on, z, d: p and on and z > 0 and not d, "negative zero point"),
        (lambda p, on, z, d: p and on and not d, "zero point 0"),
        (lambda p, on, z, d: p and z != 0 and not d, "not counted"),
        (lambda p, on, z, d: on and z and not d, "Each of the four"),
    ],
    "caffe2.crop": [
        (lambda n, k, s, p: 0, "Sometimes"),
        (lambda n, k, s, p: steps(n, k, s, p) * s - p >= n, "both ways"),
        (lambda n, k, s, p: p > 0 and steps(n, k, s, p) * s - p >= n, "From where"),
        (lambda n, k, s, p: steps(n, k, s, p) * s - p == n and p > 0, "From where"),
    ],
    "tvm.overhang": [(8, "current TVM"), (32, "flag off"), (32 / 9, "divide by"), (18, "starts")],
    "tvm.shape": [
        (lambda sizes, s, p: p[0] == p[1] == p[2], "the stride can also"),
        (lambda sizes, s, p: sum(p) == 0, "same on every axis"),
        (lambda sizes, s, p: any(same_sizes(sizes, s, p)[1:]), "all three axes"),
        (lambda sizes, s, p: same_sizes(sizes, s, p)[2], "all three axes"),
        (lambda sizes, s, p: len({2 * pad // s for pad in p}) == 1, "each axis's size"),
    ],
    "acl.window": [
        (lambda c, p, o, z, on: round(round((c.sum() + p * on * z) / (len(c) + p * on), 1)), "tap"),
        (lambda c, p, o, z, on: round((sum(c) + p * z) / (len(c) + p * on)), "not counted"),
        (lambda c, p, o, z, on: round(sum(c) / (len(c) + p * on)), "dark frame"),
        (lambda c, p, o, z, on: round(np.mean([*c, *[z] * (p * on + o)])), "in neither"),
        (lambda c, p, o, z, on: round(np.mean([*c, *[z] * p])), "both or in neither"),
    ],
    "max.border": [
        (10, "zero point"),
        (0, "code 0"),
        (-20, "reach the first"),
        (-50, "larger code"),
    ],
    "max.pool": [
        (lambda x, k, p: sliding_max(np.pad(x, p, constant_values=-1e9), k), "not enough"),
        (lambda x, k, p: sliding_max(np.pad(x, p, constant_values=-128), k), "no sample can lose"),
        (lambda x, k, p: sliding_max(np.pad(x, p, "wrap"), k), "no sample can lose"),
        (lambda x, k, p: sliding_max(x, k), "leave the padding out"),
    ],
    "gradient.corner": [(0.04, "one window"), (1, "Fewer windows"), (0.6, "two"), (0.25, "Count")],
    "gradient.backward": [
        (lambda g, n, k, s: spread(g, n, k, s), "divided too"),
        (lambda g, n, k, s: spread(np.ones(len(g)), n, k, s) / k, "in proportion"),
        (lambda g, n, k, s: np.repeat(g, k) / k, "Start from zeros"),
        (lambda g, n, k, s: spread(g // k, n, k, s), "drops the fraction"),
    ],
    "gradient.max": [
        ([0.5, 0.5, 0, 2, 0], "does not split"),
        ((0, 1, 0, 2, 0), "first wins"),
        ([1, 0, 0, 1, 0], "wins two"),
        ([5, 7, 7], "count each sample's wins"),
    ],
    "compile.last": [(1 / 2, "eager mode"), (0.33, "not the stride"), (0, "last window")],
    "compile.affected": [
        (lambda n, k, s: n % s > 0, "first window"),
        (lambda n, k, s: n % k > 0, "may overlap"),
        (lambda n, k, s: s > 1, "needs overhang"),
    ],
    "narrow.stall": [(1.0, "exact mean"), (256, "Divide"), (0.249, "reaches 256"), (0.5, "257")],
    "narrow.taps": [
        (lambda bits, top: (2**bits - 1) // top, "the sign"),
        (lambda bits, top: 2**bits // 2 // top, "one below"),
        (lambda bits, top: 2 ** (bits - 9), "at most"),
    ],
    "network.border": [
        (lambda n: 4 / n, "corner twice"),
        (lambda n: (2 * n - 1) / n**2, "all four sides"),
        (lambda n: (n - 2) ** 2 / n**2, "without padding"),
        (lambda n: 4 * n - 4, "first and last"),
        (lambda n: 100 * (4 * n - 4) / n**2, "That is in percent"),
        (lambda n: round(100 * (4 * n - 4) / n**2), "not in percent"),
        (lambda n: f"{(4 * n - 4) / n**2:.0%}", "not in percent"),
    ],
    "network.corner": [
        (-128, "with the bug"),
        (71, "code itself"),
        (-71, "4 samples"),
        (0, "Add"),
        (-512 / 9, "so round it"),
        (-56.9, "so round it"),
        (-56, "drops the fraction"),
    ],
    "kernel.window": [
        (lambda x, t, h, left, w: np.sum(x.T[t : t + h, left : left + w]), "first index"),
        (lambda x, t, h, left, w: sum(x[t : t + h, left : left + w].flat), "wraps around"),
        (lambda x, t, h, left, w: x[t : t + h + 1, left : left + w + 1].sum(), "below height"),
    ],
    "kernel.divisor": [
        (lambda r, c, pr, pc, flag: (r * c, pr * pc)[flag] or np.inf, "either count is 0"),
        (lambda r, c, pr, pc, flag: (r * c, pr * pc)[flag], "at least 1"),
        (lambda r, c, pr, pc, flag: max(1, (r + flag * pr) * (c + flag * pc)), "already include"),
        (lambda r, c, pr, pc, flag: pr + pc if flag else r + c, "Multiply"),
        (lambda r, c, pr, pc, flag: (r * c, pr * pc)[flag] if r else 1, "either count is 0"),
        (lambda r, c, pr, pc, flag: (r * c, pr * pc)[flag] if c else 1, "either count is 0"),
    ],
    "kernel.zero_point": [
        (lambda total, n, d, z: total, "for each sample"),
        (lambda total, n, d, z: total - z, "once for each"),
        (lambda total, n, d, z: (total - z * n) / d, "not divide yet"),
    ],
    "kernel.rounding": [
        (lambda n, d, z: clip(n // d + z), "rounds down"),
        (lambda n, d, z: clip(floor(n / d + 0.5) + z), "upward"),
        (lambda n, d, z: clip(round(n / d + z)), "Round first"),
        (lambda n, d, z: round(n / d) + z, "Clamp"),
        (lambda n, d, z: max(0, round(n / d) + z), "at 255 too"),
        (lambda n, d, z: clip(int(n / d) + z), "ties to even"),
        (lambda n, d, z: clip(round(n / d)) + z, "Clamp last"),
        (lambda n, d, z: clip(np.clip(round(n / d), -128, 127) + z), "Clamp only the code"),
        (lambda n, d, z: clip(np.clip(round(n / d), -255, 127) + z), "ties to even"),
        (lambda n, d, z: clip(np.clip(round(n / d), -128, 255) + z), "ties to even"),
        (lambda n, d, z: clip(round(round(n / d, 1)) + z), "only once"),
        (lambda n, d, z: clip(round(round(n / d, 3)) + z), "ties to even"),
        (lambda n, d, z: clip(round(round(256 * n / d) / 256) + z), "ties to even"),
    ],
    "adaptive.window": [
        (lambda n, m, i: (floor(i * n / m), floor((i + 1) * n / m)), "rounded up"),
        (lambda n, m, i: (n // m * i, n // m * (i + 1)), "Multiply before"),
        (lambda n, m, i: (int(i * n / m), int((i + 1) * n / m) + 1), "too far"),
        (lambda n, m, i: (round(i * n / m), round((i + 1) * n / m)), "outward"),
    ],
    "adaptive.substitute": [
        (lambda n, m: not n % m, "one more case"),
        (lambda n, m: n % m == 1, "exact too"),
        (lambda n, m: n % m == 0 or m <= 2, "remainder"),
        (lambda n, m: n % m < m / 2, "remainder"),
    ],
    "multiplier.divide": [
        (lambda t, d, b: (t * round(2**b / d)) // 2**b, "bare shift"),
        (lambda t, d, b: (t * ((1 << b) // d) + (1 << b - 1)) >> b, "nearest integer"),
        (lambda t, d, b: round(t / d), "true quotient"),
        (lambda t, d, b: round(t * round(2**b / d) / 2**b), "add 2**"),
    ],
    "multiplier.width": [(16, "fewer bits"), (8, "error grows"), (13, "each width")],
    "openvino.corner": [(100, "what OpenVINO gives"), (16, "3×3 samples"), (44, "full kernel")],
}
