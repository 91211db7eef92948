"""The explorer loses no data, whatever is done to it."""

import math
import random

import numpy as np
import pytest
from screen import controls_in, edit, field, rerun, run_cell, scene, type_into

import qpool_viz as qv

P, Q = qv.Pool, qv.Quant
MOVES = {
    "padding": range(4),
    "ceil_mode": (False, True),
    "zero_point": (0, 3, 100, 127),
    "hold": ("codes", "real values"),
    "size": range(1, 9),
    "kernel_size": range(1, 4),
    "stride": range(1, 4),
    "show": ("codes", "real values"),
    "dtype": ("uint8", "int8", "int16", "float32", "float64"),
    "kind": ("average", "max", "adaptive"),
    "dialect": ("ideal", "pytorch", "openvino"),
    "versus": ("", "onnxruntime"),
    "example": ("The input as given", "Floor mode leaves samples unread"),
    "scale": ("0.1", "0.5", "3.0"),
    "output scale": ("", "0.5", "0.125"),
    "output zero point": ("", "7"),
}
OPENINGS = [
    lambda rng: (
        rng.integers(0, 256, (5, 3), "uint8"),
        P((3, 2), 2, "same"),
        Q(0.5, 10),
        Q(0.125, 3),
    ),
    lambda rng: (rng.integers(-99, 99, (2, 2, 4, 6), "int8"), qv.MaxPool(2, (1, 2)), Q(0.3, -7)),
    lambda rng: (rng.normal(size=7), P(3, 1, [(0, 2)])),
]


def on_screen(explorer):
    shown = scene(explorer)
    del shown["can_undo"], shown["problem"], shown["edited"], shown["revision"], shown["seen"]
    usable = [(c.description, c.value) for c in controls_in(explorer) if is_usable(c)]
    return shown, explorer.x.tolist(), explorer.out_quant, usable


def is_usable(control):
    return not control.disabled and control.layout.display != "none"


def move_a_control(explorer, rng):
    """Return the control that moved, and where it stood."""
    while True:
        name = rng.choice(list(MOVES))
        control = explorer.controls.get(name) or field(explorer, name)
        value = rng.choice(MOVES[name])
        if is_usable(control) and (before := control.value) != value:
            control.value = value
            return control, before


def edit_a_cell(explorer, rng):
    """Edit a cell, and check that no other changes."""
    before, plane = explorer.x, scene(explorer)["plane"]
    sizes = zip(plane, before.shape, strict=True)
    full = tuple(rng.randrange(size) if fixed is None else fixed for fixed, size in sizes)
    index = [i for i, fixed in zip(full, plane, strict=True) if fixed is None]
    edit(explorer, index, str(rng.randrange(100)))
    assert set(map(tuple, np.argwhere(explorer.x != before))) <= {full}


@pytest.mark.parametrize("seed", range(18))
def test_any_sequence_once_undone_restores_the_view(seed):
    rng = random.Random(seed)
    explorer = qv.explore(*OPENINGS[seed % 3](np.random.default_rng(seed)))
    opened = on_screen(explorer)
    for _ in range(8):
        rng.choice([move_a_control, move_a_control, edit_a_cell])(explorer, rng)
    edited = on_screen(explorer)
    moves = [(on_screen(explorer), *move_a_control(explorer, rng)) for _ in range(10)]
    for view, control, before in reversed(moves):
        control.value = before
        assert on_screen(explorer) == view, control.description
    explorer.reset()
    explorer.undo()
    assert on_screen(explorer) == edited
    while scene(explorer)["can_undo"]:
        explorer.undo()
    assert on_screen(explorer) == opened


def real_at(explorer, index):
    return explorer.quant.dequantize(explorer.x)[index] if explorer.quant else explorer.x[index]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("value", [100, -100, 16384])
@pytest.mark.parametrize(
    "before",
    [
        [{"example": "Max: padding must not win"}],
        [{"example": "PyTorch and OpenVINO disagree"}],
        [{"example": "PyTorch and OpenVINO disagree"}, {"dtype": "uint8"}, {"dtype": "float32"}],
        [{"dtype": "float32"}],
        [{"dtype": "int16", "scale": 1, "show": "real values"}],
    ],
)
def test_an_edit_keeps_its_value_in_another_type(before, value, dtype):
    explorer = qv.explore()
    for settings in before:
        explorer.set(**settings)
    first = (0,) * explorer.x.ndim
    edit(explorer, list(first), str(value))
    edited, old_type = on_screen(explorer), explorer.x.dtype
    explorer.set(dtype=dtype)
    assert real_at(explorer, first) == value
    explorer.set(dtype=old_type)
    assert on_screen(explorer) == edited


def test_a_scale_of_ones_own_outlasts_the_fit_to_an_edit():
    explorer = qv.explore()
    explorer.set(dtype="float32")
    edit(explorer, [0, 0], "100")
    explorer.set(dtype="uint8", scale=0.125)
    explorer.set(dtype="float32")
    explorer.set(dtype="uint8")
    assert explorer.quant.scale == 0.125


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (
            "0.3",
            {"dtype": "uint8"},
            "set to 0.3. In uint8 with this scale and zero point, it is 0.25",
        ),
        ("nan", {"dtype": "int8"}, "it is 0."),
        ("inf", {"dtype": "uint8"}, "it is 31.75."),
        ("30", {"dtype": "uint8", "zero_point": 251}, "it is 1."),
        ("30", {"dtype": "uint8", "scale": 0.125}, "it is 15.875."),
        ("1e+300", {"dtype": "float32"}, "In float32, it is inf."),
    ],
)
def test_an_edit_that_cannot_be_held_is_named_and_comes_back(text, settings, words):
    explorer = qv.explore()
    explorer.set(dtype="float64")
    edit(explorer, [1, 2], text)
    explorer.set(**settings)
    assert any(n.startswith("Input [1, 2]") and words in n for n in scene(explorer)["notes"])
    explorer.set(dtype="float64")
    np.testing.assert_equal(explorer.x[1, 2], float(text))
    assert not any("was set to" in note for note in scene(explorer)["notes"])


def test_edits_survive_a_crop():
    explorer = qv.explore()
    want = explorer.x.copy()
    edit(explorer, [3, 3], "1")
    explorer.controls["size"].value = 2
    edit(explorer, [0, 1], "2")
    explorer.controls["size"].value = 4
    want[3, 3], want[0, 1] = 1, 2
    np.testing.assert_equal(explorer.x, want)


def test_kept_codes_survive_a_crop():
    explorer = qv.explore()
    want = explorer.x
    for name, value in ("hold", "codes"), ("size", 2), ("zero_point", 127), ("zero_point", 128):
        explorer.controls[name].value = value
        np.testing.assert_equal(explorer.x[:2, :2], want[:2, :2])
    explorer.controls["size"].value = 4
    np.testing.assert_equal(explorer.x, want)


def test_an_edit_does_not_freeze_clamped_cells():
    explorer = qv.explore()
    want = explorer.x.copy()
    explorer.set(zero_point=250)
    edit(explorer, [0, 0], "240")
    explorer.set(zero_point=128)
    want[0, 0] = 118
    np.testing.assert_equal(explorer.x, want)


def test_each_example_keeps_its_edits_until_it_is_reset():
    explorer = qv.explore()
    first = explorer.controls["example"].value
    edit(explorer, [0, 0], "7")
    explorer.controls["example"].value = "Dilation spreads the taps"
    explorer.controls["example"].value = first
    assert explorer.x[0, 0] == 7
    explorer.reset()
    assert explorer.x[0, 0] == 139


def test_the_output_quantization_survives_another_type():
    explorer = qv.explore([10, 20], P(2), Q(0.5, 10), Q(0.125, 3))
    explorer.set(dtype="float32")
    assert explorer.out_quant is None
    explorer.set(dtype="uint8")
    assert (explorer.quant, explorer.out_quant) == (Q(0.5, 10), Q(0.125, 3))


def test_a_typed_output_scale_stays_and_an_empty_field_follows():
    explorer = qv.explore([10, 20], P(2), Q(0.5, 10))
    type_into(explorer, "output scale", "0.5")
    explorer.set(scale=2, zero_point=20)
    assert explorer.out_quant == Q(0.5, 20)


def test_a_photograph_keeps_its_pixels_and_its_shape():
    photo = np.arange(600 * 512 * 3).reshape(600, 512, 3).astype(np.uint8)
    explorer = qv.explore(photo, P(2), layout="HWC")
    explorer.controls["dtype"].value = "uint8"
    for size in (599, 40, 550, 600):
        explorer.controls["size"].value = size
        assert explorer.x.shape == (size, min(size, 512), 3)
    np.testing.assert_equal(explorer.x, photo)


@pytest.mark.parametrize("shape", [(4, 4), (20, 20), (1, 3, 150, 150)])
def test_the_code_holds_its_input_and_touches_no_variable(shape):
    explorer = qv.explore(np.random.default_rng(0).normal(size=shape), P(3, 2, 1))
    edit(explorer, [1, 1], "nan")
    mine = dict.fromkeys(("x", "y", "pool", "quant", "np", "qv"), "mine")
    names = mine.copy()
    np.testing.assert_equal(run_cell(explorer.code, names), explorer.result)
    assert mine.items() <= names.items()
    if (on_page := scene(explorer)["code"]) != explorer.code:
        with pytest.raises(qv.PoolError):  # the shortened code cannot give other numbers
            run_cell(on_page, {"x": explorer.x})


def test_the_code_names_an_own_rounding():
    upward = qv.Dialect("upward", rounding=math.ceil)
    assert rerun(qv.explore([1, 1, 2], P(3), Q(1, 0), dialect=upward)).tolist() == [2]


def test_an_edit_goes_to_the_cell_that_was_on_screen():
    explorer = qv.explore(np.zeros((1, 4, 3, 3)), P(2))
    seen = scene(explorer)["seen"]
    explorer.controls["channel"].value = 3  # a busy kernel hears of this first
    edit(explorer, [2, 2], "5", seen)
    assert np.argwhere(explorer.x).tolist() == [[0, 0, 2, 2]]


@pytest.mark.parametrize(
    "settings",
    [{"show": "real values"}, {"zero_point": 3}, {"example": "Dilation spreads the taps"}],
)
def test_an_edit_is_refused_if_its_number_has_changed_meaning(settings):
    explorer = qv.explore()
    seen = scene(explorer)["seen"]
    explorer.set(**settings)
    before = explorer.x
    edit(explorer, [2, 2], "5", seen)
    assert "Enter it again" in scene(explorer)["problem"]
    np.testing.assert_equal(explorer.x, before)
