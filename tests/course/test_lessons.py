"""The pictures of qpool_viz.lessons, read back by other libraries."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from qpool_viz import PoolError
from qpool_viz.lessons import line_plot, photograph, side_by_side


def test_each_picture_holds_its_pixels_above_its_caption():
    images = {"a": photograph(), "<b>": 255 - photograph()}
    row = side_by_side(images)._repr_mimebundle_()[0]["text/html"]
    figures = re.findall('base64,(.*?)".*?>(.*?)</div>', row)
    assert [caption for _, caption in figures] == ["a", "&lt;b&gt;"]
    for (png, _), image in zip(figures, images.values(), strict=True):
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), image)


def test_a_line_passes_through_the_grid_lines_of_its_values():
    plot = line_plot([0, 1, 4], {"<b>": [-1, 0, 2]}, xlabel="x & y", ylabel="y")
    encoded = re.search('base64,(.*?)"', plot._repr_mimebundle_()[0]["text/html"])[1]
    svg = ElementTree.fromstring(base64.b64decode(encoded))
    labels = [text for text in svg if text.get("text-anchor") == "end"]
    heights = {label.text: float(label.get("y")) - 4 for label in labels}
    [line] = [path.get("d").split("M")[1] for path in svg if path.get("stroke-dasharray")]
    points = np.array(line.split(), float).reshape(3, 2)
    np.testing.assert_allclose(points[:, 1], [heights[value] for value in ("-1", "0", "2")])
    np.testing.assert_allclose(np.diff(points[:, 0]), [99, 297])
    assert {"<b>", "x & y"} <= {text.text for text in svg}


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_greyscale_and_other_images(channels, dtype):
    image = np.random.default_rng(0).integers(0, 256, (5, 7, *channels), "uint8")
    row = side_by_side({"a": image.astype(dtype)})._repr_mimebundle_()[0]["text/html"]
    shown = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', row)[1])))
    assert np.array_equal(shown, Image.fromarray(image.squeeze()).convert("RGBA"))


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (np.zeros((3, 8, 8), "uint8"), r"shape \(3, 8, 8\)"),
        (np.full((8, 8), -5), "values from -5"),
        (np.full((8, 8), 0.5), "values from 0.5"),
        (np.full((8, 8), np.nan), "values from nan"),
    ],
)
def test_an_unclear_image_is_refused(image, reason):
    with pytest.raises(PoolError, match=f"'mine' has {reason}"):
        side_by_side({"mine": image})
